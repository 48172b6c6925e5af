import urllib.parse

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.escaping import file_name, text_cell


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(st.characters(codec="utf-8")))
def test_a_file_name_gives_its_text_back_and_is_no_path(text):
    name = file_name(text)
    assert urllib.parse.unquote(name) == text
    assert not set(name) & set('/\\:*?"<>|\0')
    assert name == name.strip(".")


@pytest.mark.parametrize("text", ["=A1", "007", "1.5", "2,50", "5%", "12 March", "1-Dec-24", "3/4"])
def test_what_a_spreadsheet_would_change_is_marked(text):
    assert text_cell(text) == f"\t{text}"


@pytest.mark.parametrize("text", ["", "0", "304", "2024-001", "12.png", "3f9c01ab", "2026-03-04T05:06:07.089Z"])
def test_other_text_is_left_alone(text):
    assert text_cell(text) == text
