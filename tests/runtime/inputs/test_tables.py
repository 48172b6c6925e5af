import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_galleries.errors import InputError
from edge_runtime.inputs.tables import read_table


def read(folder, content, required=("path", "label"), name="t.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(folder / name, required)


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na.jpg,oak\nb c.png,chêne",
        "\ufeffPath;LABEL\r\na.jpg;oak\r\nb c.png;chêne\r\n",
        "sep=;\rpath;label\ra.jpg;oak\rb c.png;chêne\r",
        " label \t path\noak\ta.jpg\nchêne\xa0\tb c.png\n",
        "Photos, line 4;;\n;;\npath;label;\na.jpg;oak;\n;;\n\nb c.png;chêne;;;\n",
        '"path";"label"\n"a.jpg"; "oak"\n"b c.png";"chêne"\n',
        ",path,label\n0,a.jpg,oak\n1,b c.png,chêne\n",
        "path,label\na.jpg,oak\n\ufeffpath,label\nb c.png,chêne\n",
    ],
)
def test_every_way_of_saving_gives_the_same_rows(text, tmp_path):
    expected = [{"path": "a.jpg", "label": "oak"}, {"path": "b c.png", "label": "chêne"}]
    assert [row.cells for row in read(tmp_path, text)] == expected


def test_one_column_keeps_its_commas(tmp_path):
    rows = read(tmp_path, 'path\na,1.jpg\n\n"b;2.jpg"\n', ["path"])
    assert [(row.number, row.cells["path"]) for row in rows] == [(2, "a,1.jpg"), (4, "b;2.jpg")]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "is empty"),
        ("path,label\n", "no rows"),
        ("Title\npath;class\na.jpg;oak\n", "named label; row 2 has path, class"),
        ("path,label,Label\na.jpg,oak,pine\n", "two columns named label"),
        ("Title\npath,label\n\na.jpg\n", "row 4, has an empty label"),
        ("path,label\n,oak\n", "row 2, has an empty path"),
        ("path,label\na.jpg,oak, light\n", "row 2, has more cells"),
        ('path,label\na.jpg,"oak\nb.jpg,pine\n', "row 2, .*quotes"),
        ("path,label\na.jpg,chêne\n".encode("cp1252"), r"line 2.*CSV UTF-8"),
        ("path,label\na.jpg,oak\n".encode("utf-16"), "CSV UTF-8"),
        ("path,label\na.jpg,oak\n".encode("utf-16-le"), "CSV UTF-8"),
        (b"PK\x03\x04", "workbook.*CSV UTF-8"),
    ],
)
def test_a_refusal_names_the_row_and_the_cause(content, reason, tmp_path):
    with pytest.raises(InputError, match=rf"t\.csv.*{reason}"):
        read(tmp_path, content)


CELL = st.text("ab ,;\t|\"'\n\\é木", min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_a_csv_writer_saves_comes_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("path", "label"), *rows])
    assert [tuple(row.cells.values()) for row in read_table(path, ["path", "label"])] == rows
