import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_galleries.errors import InputError
from edge_runtime.inputs.ra import column_unit, parse_ra


@pytest.mark.parametrize(
    "text",
    ["0.8", "0,8", ".8", "0,800", "0.8 µm", "0.8μm", "0.8\u00a0um", "Ra 0.8", "RA=0,8 µm", "Ra: 0.8", "0.8 Ra", "8E-01",
     "0.8 microns", "800 nm", "0.0008 mm", " ０.８ "],
)  # fmt: skip
def test_each_spelling_of_one_value(text):
    assert parse_ra(text) == 0.8


@pytest.mark.parametrize("text", ["32 µin", "32uin", '32 µ"', "32 µ″", "Ra 32 microinches", "32 µin."])
def test_microinches(text):
    assert parse_ra(text) == 0.8128


@pytest.mark.parametrize("text", ["", " ", "-", "–", "n/a", "#N/A", "NaN"])
def test_not_measured(text):
    assert parse_ra(text) is None


@pytest.mark.parametrize("text", ["Rz 4", "N6", "0", "-0.8", "0.4-0.8", "<0.8", "1-Jun", "1.2.3", "45292", "1,000 µin"])
def test_what_is_not_one_ra_is_refused_by_name(text):
    with pytest.raises(InputError) as refusal:
        parse_ra(text)
    assert repr(text) in str(refusal.value)


@pytest.mark.parametrize(
    ("header", "unit"),
    [("ra", 1), ("ra_um", 1), ("Ra (µm)", 1), ("Ra [µin]", 0.0254), ("Ra in nm", 0.001), ("rate", None), ("rz", None)],
)
def test_a_columns_unit(header, unit):
    assert column_unit(header) == unit


def test_a_cells_unit_goes_before_its_columns():
    assert (parse_ra("32", 0.0254), parse_ra("0.8 µm", 0.0254)) == (0.8128, 0.8)


@settings(derandomize=True, deadline=None)
@given(st.text('0123456789.,e-+ Raµmin"', max_size=12))
def test_any_text_is_a_possible_ra_or_is_refused(text):
    try:
        ra = parse_ra(text)
    except InputError:
        return
    assert ra is None or 0 < ra <= 1000
