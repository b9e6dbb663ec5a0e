"""Each rule on both sides of its threshold, from synthetic cores of 1,000 summed cycles."""

import pytest
from support.synthetic_capture import Instr, write_launch

CUBE, VECTOR = "core0.cubecore0", "core0.veccore0"
BUSY_VECTOR = [Instr("VEXP", "VECTOR", 1000, stack=("/src/op.py:7",))]


@pytest.fixture
def judge(tmp_path, diagnose):
    return lambda cores: diagnose(write_launch(tmp_path, cores))[0]


def filled(*rows, rest=("VADD", "VECTOR")):
    return [*rows, Instr(*rest, 1000 - sum(row.cycles for row in rows))]


@pytest.mark.parametrize("wait", ["WAIT_FLAG_DEVI", "WAIT_FLAG_DEV", "WAIT_INTRA_BLOCKI"])
@pytest.mark.parametrize(("waits", "mmad", "fires"), [(501, 49, 1), (500, 49, 0), (501, 50, 0)])
def test_cube_waits_for_vector(judge, wait, waits, mmad, fires):
    rows = Instr(wait, "FLOWCTRL", waits), Instr("MMAD", "CUBE", mmad)
    case = judge({CUBE: filled(*rows, rest=("LOAD_2D", "MTE1")), VECTOR: BUSY_VECTOR})
    assert case["rules"] == ["cube-waits-for-vector"] * fires
    for finding in case["findings"]:
        assert "Vector is busy with VECTOR" in finding["message"]
        assert finding["line"] == 7
        assert [point["numbers"]["25"] for point in finding["points"]] == [19, 21]


def test_a_wait_between_pipes_is_no_wait_for_vector(judge):
    assert (
        judge({CUBE: [Instr("WAIT_FLAG", "CUBE", 990), Instr("MMAD", "CUBE", 10)]})["rules"] == []
    )


@pytest.mark.parametrize(("mmad", "fires"), [(501, 1), (500, 0)])
def test_compute_bound(judge, mmad, fires):
    case = judge({CUBE: filled(Instr("MMAD_SP", "CUBE", mmad), rest=("SET_FLAG", "CUBE"))})
    assert case["rules"] == ["compute-bound"] * fires


@pytest.mark.parametrize(
    ("looped", "calls", "prologue", "fires"),
    [(301, 64, 0, 1), (300, 64, 0, 0), (301, 63, 0, 0), (201, 64, 200, 1), (200, 64, 200, 0)],
)
def test_scalar_lowering(judge, looped, calls, prologue, fires):
    rows = Instr("LD", "SCALAR", looped, calls), Instr("MOVK", "SCALAR", prologue)
    assert judge({VECTOR: filled(*rows)})["rules"] == ["scalar-lowering"] * fires


@pytest.mark.parametrize(("stores", "fires"), [(201, 1), (200, 0)])
def test_memory_bound(judge, stores, fires):
    rows = filled(Instr("MOV_OUT_TO_UB", "MTE2", 300), Instr("MOV_UB_TO_OUT", "MTE3", stores))
    bookkeeping = [Instr("WAIT_FLAG", "MTE2", 9000), Instr("MOVEMASK", "VECTOR", 5000)]
    assert judge({VECTOR: rows + bookkeeping})["rules"] == ["memory-bound"] * fires


@pytest.mark.parametrize(("cycles", "calls", "fires"), [(251, 8, 1), (250, 8, 0), (251, 7, 0)])
def test_barrier_overhead(judge, cycles, calls, fires):
    case = judge({VECTOR: filled(Instr("BAR", "ALL", cycles, calls))})
    assert case["rules"] == ["barrier-overhead"] * fires


@pytest.mark.parametrize(
    ("other", "rule"),
    [
        (Instr("SET_FLAG", "MTE2", 5), "degenerate-launch"),
        (Instr("Mark 0x1", "USERMARK", 5), "degenerate-launch"),
        (Instr("VADD", "VECTOR", 1), "scalar-lowering"),
    ],
)
def test_a_loop_that_never_ran_is_degenerate_and_not_scalar_bound(judge, other, rule):
    """https://github.com/hw-native-sys/pypto/pull/1764"""
    assert judge({VECTOR: [Instr("ADD", "SCALAR", 900, 100), other]})["rules"] == [rule]
