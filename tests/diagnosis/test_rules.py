"""Each rule on both sides of its threshold, from synthetic cores of 1,000 summed cycles."""

import pytest
from support.synthetic_capture import Instr, write_launch

from pytest_triton_sim.captures.layout import find_launches
from pytest_triton_sim.captures.profile import read_profile
from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.diagnosis.diagnose import SourceLine
from pytest_triton_sim.diagnosis.diagnose import diagnose as diagnose_profile
from pytest_triton_sim.model import Case, TensorInfo

CUBE, VECTOR = "core0.cubecore0", "core0.veccore0"
BUSY_VECTOR = [Instr("VEXP", "VECTOR", 600, stack=("/src/op.py:7",)), Instr("MOV", "MTE3", 400)]


@pytest.fixture
def judge(tmp_path, diagnose):
    return lambda cores: diagnose(
        write_launch(tmp_path, cores, elapsed=dict.fromkeys(cores, 9000))
    )[0]


@pytest.fixture
def launched(tmp_path):
    """Judges a capture of a known launch. Line 5 is a loop's head."""

    def judge(cores, programs, elements=2**24, elapsed=None):
        times = dict.fromkeys(cores, 9000) | (elapsed or {})
        (launch,) = find_launches(write_launch(tmp_path, cores, elapsed=times))
        tensors = {"x": TensorInfo((elements,), "float32")}
        return diagnose_profile(
            Case("case", "profiled", grid=(programs, 1, 1), tensors=tensors),
            read_profile(launch, soc="Ascend910B1"),
            lambda file, line: SourceLine(file, is_head=line == 5),
            CHIPS["Ascend910B1"],
        )

    return judge


def rules(case):
    return [finding.rule for finding in case.findings]


def filled(*rows, rest=("VADD", "RVECSU")):
    return [*rows, Instr(*rest, 1000 - sum(row.cycles for row in rows))]


@pytest.mark.parametrize("wait", ["WAIT_FLAG_DEVI", "WAIT_FLAG_DEV", "WAIT_INTRA_BLOCKI"])
@pytest.mark.parametrize(("waits", "mmad", "fires"), [(501, 49, 1), (500, 49, 0), (501, 50, 0)])
def test_cube_waits_for_vector(judge, wait, waits, mmad, fires):
    rows = Instr(wait, "FLOWCTRL", waits), Instr("MMAD", "CUBE", mmad)
    case = judge({CUBE: filled(*rows, rest=("LOAD_2D", "MTE1")), VECTOR: BUSY_VECTOR})
    assert case["rules"] == ["cube-waits-for-vector"] * fires
    for finding in case["findings"]:
        assert "Vector waits for Cube for 0%" in finding["message"]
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


LOADS = [Instr("MOV_OUT_TO_UB", "MTE2", 900, 64), Instr("VADD", "VECTOR", 100, 64)]


def test_a_tiny_shape_is_too_small_to_judge(launched):
    case = launched({VECTOR: LOADS}, 1, elapsed={VECTOR: 2500})
    assert rules(case) == []
    assert "too small to judge" in case.notes[-1]


@pytest.mark.parametrize(
    ("programs", "elements", "expected"),
    [
        (48, 2**24, ["memory-bound"]),
        (4, 2**24, ["idle-cores", "memory-bound"]),
        (48, 48 * 64 * 128, ["small-transfers"]),
        (48, 48 * 64, ["scattered-access"]),
    ],
)
def test_the_launch_tells_why_transfers_take_long(launched, programs, elements, expected):
    case = launched({VECTOR: LOADS}, programs, elements)
    assert rules(case) == expected
    assert not any("passes" in finding.advice or finding.gain for finding in case.findings)
    assert case.bound is None


def test_one_slow_core_is_imbalance(launched):
    cores = {f"core{n}.veccore0": LOADS for n in range(4)}
    first = launched(cores, 48, elapsed={"core2.veccore0": 45_000}).findings[0]
    assert (first.rule, first.gain) == ("imbalance", pytest.approx(2.5, abs=0.01))


def test_many_programs_make_no_scalar_loop(launched):
    rows = filled(Instr("LD", "SCALAR", 600, 100), rest=("MOV_OUT_TO_UB", "MTE2"))
    assert rules(launched({VECTOR: rows}, 4800)) == ["program-overhead"]


def test_a_busy_vector_names_its_operations_and_no_loops_head(launched):
    rows = [
        Instr("VDIV", "VECTOR", 500, stack=("/src/op.py:5",)),
        Instr("VEXP", "VECTOR", 300, stack=("/src/op.py:7",)),
        Instr("MOV_OUT_TO_UB", "MTE2", 200),
    ]
    case = launched({VECTOR: rows}, 48)
    (found,) = case.findings
    assert (found.rule, found.line) == ("vector-bound", 7)
    assert "division and exp" in found.message
    assert case.vector.pipes["VECTOR"].busy == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    ("programs", "expected"),
    [(24, ["near-limit", "compute-bound"]), (2, ["idle-cores", "compute-bound"])],
)
def test_a_busy_cube_is_at_the_limit_only_on_every_core(launched, programs, expected):
    case = launched({CUBE: filled(Instr("MMAD", "CUBE", 900), rest=("LOAD_2D", "MTE1"))}, programs)
    assert rules(case) == expected
    assert case.bound.fraction == pytest.approx(0.9 * programs / 24, abs=0.01)
