"""Every kind of table reads the same however a user saved it, or is refused with the cause."""

import csv
import io
import re

import pytest
from support import synthetic_capture, synthetic_device
from support.synthetic_capture import Instr

BUSY = {"vec": 0.7, "scalar": 0.2, "mte2": 0.1}
ROWS = [
    Instr("MOV_OUT_TO_UB", "MTE2", 2800, 4, ("/src/op.py:3",)),
    Instr("VEXP", "VECTOR", 900, 1, ("/src/op.py:4",)),
]


def write_summary(folder, name="op_summary.csv"):
    tasks = [synthetic_device.task("k", time, 8192, BUSY) for time in (90, 100, 1300)]
    return synthetic_device.write_summary(folder / name, tasks)


def write_lone_table(folder):
    (folder / "mine.csv").write_text(synthetic_capture.instr_table(ROWS), encoding="utf-8")


WRITERS = {
    "simulator": lambda folder: synthetic_capture.write_launch(folder, {"core0.veccore0": ROWS}),
    "renamed instr_exe": write_lone_table,
    "msprof op": lambda folder: synthetic_device.write_launch(folder, "k", 91, [90.0] * 4, BUSY),
    "op_summary": write_summary,
    "renamed op_summary": lambda folder: write_summary(folder, "mine.csv"),
    "kernel_details": lambda folder: write_summary(folder, "kernel_details.csv"),
}


@pytest.fixture(params=WRITERS)
def capture(request, tmp_path):
    WRITERS[request.param](tmp_path)
    return tmp_path


def edit_tables(folder, edit, **dialect):
    """Saves each table again, with the rows that `edit` makes of its rows."""
    for path in folder.rglob("*.csv"):
        rows = list(csv.reader(io.StringIO(path.read_text(encoding="utf-8"))))
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, **dialect).writerows(edit(rows))


def rename_column(folder, old, new):
    edit_tables(folder, lambda rows: [[new if n == old else n for n in rows[0]], *rows[1:]])


def add_remarks(rows):
    return [[*rows[0], "My\nremarks"], *([*row, 'slow,\n\n"why?"'] for row in rows[1:])]


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_a_quoted_cell_may_hold_line_breaks(capture, diagnose, delimiter):
    expected = diagnose(capture)
    edit_tables(capture, add_remarks, delimiter=delimiter)
    assert diagnose(capture) == expected


@pytest.mark.parametrize(
    "respell",
    [
        str.upper,
        lambda name: name.replace("_", " ").title(),
        lambda name: name.replace(" ", "_"),
        lambda name: re.sub("[ _]", "", name.title()),
        lambda name: name.replace("_", "-").replace("(us)", " [µs]"),
        lambda name: name.replace("(us)", "_us"),
        lambda name: name.replace("(us)", "\n（us）").replace(" ", "\xa0") + " ",
    ],
)
def test_a_header_may_be_respelt(capture, diagnose, respell):
    expected = diagnose(capture)
    edit_tables(capture, lambda rows: [map(respell, rows[0]), *rows[1:]])
    assert diagnose(capture) == expected


def test_columns_may_come_in_any_order(capture, diagnose):
    expected = diagnose(capture)
    edit_tables(capture, lambda rows: [row[::-1] for row in rows])
    assert diagnose(capture) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Task Duration(us)", "Task Duration(ms)"),
        ("aiv_time(us)", "aiv_time(ns)"),
        ("aiv_time(us)", "aiv_time"),
        ("aiv_vec_ratio", "aiv_vec_ratio (%)"),
    ],
)
def test_a_column_in_another_unit_is_refused_and_not_dropped(tmp_path, refusal, old, new):
    write_summary(tmp_path, "mine.csv")
    rename_column(tmp_path, old, new)
    assert f"line 1: the column {new!r} may not be in the unit of {old.lower()}" in refusal(
        tmp_path
    )


def test_two_columns_with_a_name_that_is_read_are_refused(tmp_path, refusal):
    write_summary(tmp_path)
    rename_column(tmp_path, "Task Start Time(us)", "AIV Vec Ratio")
    assert "'AIV Vec Ratio' and 'aiv_vec_ratio' both stand for aiv_vec_ratio" in refusal(tmp_path)


def test_a_missing_column_is_named(tmp_path, refusal):
    WRITERS["simulator"](tmp_path)
    rename_column(tmp_path, "call_count", "calls")
    assert "line 1: the header lacks the column call_count" in refusal(tmp_path)


def test_line_numbers_count_titles_and_the_lines_inside_cells(tmp_path, refusal):
    table = write_summary(tmp_path)
    edit_tables(tmp_path, lambda rows: [["Profile"], [], *add_remarks(rows)])
    table.write_bytes(table.read_bytes().replace(b",1300.000,", b",###,"))
    assert "line 11: task duration(us) is '###'" in refusal(table)


def test_a_quote_that_is_never_closed_swallows_no_row(tmp_path, refusal):
    write_lone_table(tmp_path)
    table = tmp_path / "mine.csv"
    table.write_bytes(table.read_bytes().replace(b',"\n', b",\n"))
    assert "line 2: the row is cut short inside a quoted cell" in refusal(table)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b";1300,000;", b";1.300;", "line 4: task duration(us) is '1.300', which has a thousands"),
        (b";8192;", b";8.192;", "line 2: block dim is '8.192', which is not a plain whole number"),
    ],
)
def test_thousands_points_are_not_read_as_decimals(tmp_path, refusal, old, new, cause):
    table = write_summary(tmp_path)
    edit_tables(tmp_path, lambda rows: rows, delimiter=";")
    table.write_bytes(table.read_bytes().replace(b".", b",").replace(old, new))
    assert cause in refusal(table)


def test_a_clock_with_a_thousands_point_is_refused(tmp_path, refusal):
    WRITERS["msprof op"](tmp_path)
    table = tmp_path / "OpBasicInfo.csv"
    table.write_bytes(table.read_bytes().replace(b",1800,1800,", b",1.800,1.800,"))
    assert "line 2: current freq is '1.800', which is not a plain whole" in refusal(tmp_path)


def test_a_time_stamp_that_kept_its_point_does_not_make_decimal_commas_doubtful(tmp_path, diagnose):
    text = "Op Name;Task Start Time(us);Task Duration(us)\nk;1781169279071010.880\t;56,480\n"
    (tmp_path / "op_summary.csv").write_text(text, encoding="utf-8")
    assert diagnose(tmp_path)[0]["microseconds"] == 56.48


def test_bytes_that_are_not_text_do_not_shorten_a_figure(tmp_path, refusal):
    write_lone_table(tmp_path)
    table = tmp_path / "mine.csv"
    table.write_bytes(table.read_bytes().replace(b",900,", b",9\0\0,"))
    assert "line 3: the row is damaged: it holds bytes that are not text" in refusal(table)
