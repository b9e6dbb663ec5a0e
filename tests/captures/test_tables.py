"""Tables are read whole or not at all, as the tool wrote them or as a spreadsheet saved them."""

import csv
import io
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.synthetic_capture import Instr, code_table, instr_table, write_launch

from pytest_triton_sim.captures import layout, tables
from pytest_triton_sim.captures.errors import CaptureError
from pytest_triton_sim.captures.limits import LIMITS
from pytest_triton_sim.captures.profile import read_profile

ROWS = [
    Instr("MOV_OUT_TO_UB", "MTE2", 2800, 4, ("/算子/a,b.py:3",)),
    Instr("VEXP", "VECTOR", 900, 1, ("/src/op.py:4",)),
    Instr("NA", "SCALAR", 7),
]
CORES = {"core0.veccore0": ROWS, "core1.veccore0": ROWS[1:]}
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
instructions = st.lists(
    st.builds(
        Instr,
        st.sampled_from(["ADD", "Mark 0x1", "set_event", "MMAD", "WAIT_FLAG_DEVI", "NULL"]),
        st.sampled_from(["SCALAR", "MTE2", "CUBE", "RVECEX", "ALL"]),
        st.integers(0, 2**31 - 1),
        st.integers(1, 10**6),
        st.lists(st.sampled_from(["/a b/k.py:3", "/c,d/k.py:8"]), unique=True).map(tuple),
    ),
    min_size=1,
    max_size=6,
)


def spreadsheet(text, comma=".", **dialect):
    """Padded to a rectangle, without trailing zeros, and quoted only where needed."""
    rows = list(csv.reader(text.splitlines()))
    width, saved = max(map(len, rows)), io.StringIO()
    for row in rows:
        cells = [
            f"{float(c):g}".replace(".", comma) if re.fullmatch(r"\d+\.\d+", c) else c for c in row
        ]
        csv.writer(saved, **dialect).writerow(cells + [""] * (width - len(row)))
    return saved.getvalue()


def profile(folder):
    return read_profile(layout.find_launches(folder)[0], soc="Ascend910B1")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.rstrip().encode(),
        lambda text: f"Report\n\n{text}\n,,,\n".encode(),
        lambda text: spreadsheet(text).encode("gbk"),
        lambda text: spreadsheet(text, quoting=csv.QUOTE_ALL).encode(),
        lambda text: f"sep=;\n{spreadsheet(text, ',', delimiter=';')}".encode(),
        lambda text: spreadsheet(text, delimiter="\t").encode("utf-16"),
    ],
)
def test_a_table_that_was_saved_again_reads_the_same(tmp_path, save):
    expected = profile(write_launch(tmp_path, CORES, traces=False))
    for path in tmp_path.rglob("*.csv"):
        path.write_bytes(save(path.read_text(encoding="utf-8")))
    assert profile(tmp_path) == expected
    assert expected.vector.inclusive_lines[0].file == "/算子/a,b.py"


@pytest.mark.parametrize(
    ("table", "damage", "line", "cause"),
    [
        ("instr", lambda text: text[:-5], 3, "cut short"),
        ("instr", lambda text: text[: text.rindex(",7,") + 2], 3, "cut short"),
        ("instr", lambda text: text[: text.index("NA,")], 2, "cut short"),
        ("instr", lambda text: text[: text.index("VEXP")], 1, "no rows"),
        ("instr", lambda text: "", 1, "the file is empty"),
        ("instr", lambda text: "Op Name,Task Duration(us)\nAdd,3\n", 1, "found 'Op Name"),
        ("instr", lambda text: "PK\3\4\0\0" * 50, 1, "expected a table"),
        ("instr", lambda text: text.replace(",900,", ",,"), 2, "cycles is ''"),
        ("instr", lambda text: text.replace(",900,", ",9,00,"), 2, "8 of 7 cells"),
        ("instr", lambda text: text.replace(",900,", ",1.900,"), 2, "not a plain whole number"),
        ("instr", lambda text: text.replace(",900,", ",-900,"), 2, "32-bit counter overflowed"),
        ("instr", lambda text: text.replace("268435456", "2.68E+08"), 2, "addr is '2.68E+08'"),
        ("instr", lambda text: text.replace(',"\n', ",\n", 1), 2, "cut short"),
        ("instr", lambda text: text + text, 4, "addr is 'addr'"),
        ("code", lambda text: text[:-4], 2, "cut short"),
        ("code", lambda text: text.replace(":4", ""), 2, "not path:line"),
    ],
)
def test_a_bad_table_of_any_core_is_refused_by_file_and_line(
    tmp_path, refusal, table, damage, line, cause
):
    write_launch(tmp_path, CORES)
    path = tmp_path / f"simulator/core1.veccore0/core1.veccore0_{table}_exe.csv"
    path.write_text(damage(path.read_text(encoding="utf-8")), encoding="utf-8")
    message = refusal(tmp_path)
    assert f"{path}, line {line}: " in message
    assert cause in message


def test_a_table_over_the_limit_is_refused_unread(tmp_path, refusal):
    with (tmp_path / "instr_exe.csv").open("wb") as sparse:
        sparse.truncate(100 * LIMITS.simulator_table_bytes)
    assert f"over the limit of {LIMITS.simulator_table_bytes}" in refusal(tmp_path)


@seeded
@given(rows=instructions, address=st.sampled_from([str, hex]))
def test_what_is_written_is_read(tmp_path_factory, rows, address):
    folder = write_launch(tmp_path_factory.mktemp("capture"), {"core3": rows}, address=address)
    (core,) = profile(folder).cores.values()
    assert sorted(
        (
            row.instr,
            row.pipe,
            row.cycles,
            row.calls,
            (f"{row.file}:{row.line}",) if row.file else (),
        )
        for row in core.rows
    ) == sorted(row._replace(stack=row.stack[:1]) for row in rows)
    assert core.elapsed == sum(row.cycles for row in rows)


@seeded
@given(rows=instructions, data=st.data())
def test_a_table_cut_inside_a_row_is_never_read(tmp_path, rows, data):
    write, read = data.draw(
        st.sampled_from([(instr_table, tables.read_instructions), (code_table, tables.read_lines)])
    )
    text = write(rows)
    inside = [n for n in range(1, len(text)) if "\n" not in text[n - 1 : n + 1]]
    (path := tmp_path / "table.csv").write_text(text[: data.draw(st.sampled_from(inside))], "utf-8")
    with pytest.raises(CaptureError, match=r"table\.csv, line \d"):
        read(path)


@seeded
@given(rows=instructions, at=st.integers(0, 600), noise=st.binary(max_size=4) | st.just(b'",\n'))
def test_any_damage_gives_numbers_or_a_message(tmp_path, rows, at, noise):
    whole = instr_table(rows).encode()
    (path := tmp_path / "table.csv").write_bytes(whole[:at] + noise + whole[at + 1 :])
    try:
        frame = tables.to_frame(tables.read_instructions(path))
    except CaptureError as error:
        assert "table.csv, line " in str(error)
    else:
        assert len(frame) == len(rows)
        assert frame["cycles"].dtype == "int64"
