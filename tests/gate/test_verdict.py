from dataclasses import replace

import pytest
from support.synthetic import case, overflowing, report, row, unmeasured

from pytest_triton_sim.diagnosis.cases import leading_case
from pytest_triton_sim.model import DriverFailure, Drivers


def test_counts_leave_out_what_is_outside_the_total():
    statuses = ("failed", "timeout", "not-triggered", "inlined", "excluded", "deselected")
    gate = report(
        row("a", case()),
        row("b", case(evidence="simulator")),
        *(row(status, status=status) for status in statuses),
    ).gate
    assert (gate.passed, gate.profiled, gate.estimated, gate.total) == (True, 1, 1, 5)


@pytest.mark.parametrize(
    ("rows", "fields", "reason"),
    [
        ([row("lost", status="missing")], {}, "1 kernel missing: ops/norm.py::lost"),
        ([], {"problems": ("op.py:3: invalid syntax",)}, "op.py:3: invalid syntax"),
        ([], {"interrupted": True}, "the run was interrupted"),
        ([row("slow", case(), failures=("too slow",))], {}, "ops/norm.py::slow: too slow"),
        (
            [],
            {"drivers": Drivers(True, ("t",), (DriverFailure("t", "boom"),))},
            "1 driver failed on the NPU: t",
        ),
    ],
)
def test_faults_fail_the_gate_whatever_coverage_is_asked(rows, fields, reason):
    gate = report(row("fine", case()), *rows, fail_under=0, **fields).gate
    assert (gate.passed, gate.reasons) == (False, (reason,))


def test_a_driver_that_fails_on_the_stand_in_is_not_judged():
    drivers = Drivers(False, ("t",), (DriverFailure("t", "boom"),))
    assert report(row("fine", case()), drivers=drivers).gate.passed


@pytest.mark.parametrize("rows", [[], [row("a", status="timeout")]])
def test_measuring_nothing_fails_unless_no_coverage_is_asked(rows):
    assert report(*rows).gate.reasons[0].startswith("nothing was measured")
    assert not report(*rows, fail_under=1).gate.passed
    assert report(*rows, fail_under=0).gate.passed


@pytest.mark.parametrize(
    ("measured", "total", "required", "reasons"),
    [
        (29, 100, 29, ()),
        (1, 1, 100, ()),
        (2, 3, 66.6, ()),
        (2, 3, 66.7, ("coverage is 66.6% (2 of 3), under the required 66.7%",)),
    ],
)
def test_coverage(measured, total, required, reasons):
    rows = [row(f"k{n}", status="estimated" if n < measured else "failed") for n in range(total)]
    assert report(*rows, fail_under=required).gate.reasons == reasons


def conclusion(*rows, **fields):
    (only,) = report(*rows, **fields).conclusions
    return only


def test_the_kernel_with_most_to_win_over_its_launches_decides():
    drawn = conclusion(
        row("long", case(5000)),
        row("often", case(1000, "scalar-lowering", launches=6, shape={"N": 8})),
        row("unused", status="not-triggered"),
        row("helper", status="inlined"),
    )
    assert (drawn.kernel, drawn.rule) == ("ops/norm.py::often", "scalar-lowering")
    assert (drawn.withheld, drawn.evidence) == (None, "estimate")
    assert drawn.point.numbers == {"25": 6, "33": 6}
    assert drawn.next_step.endswith("to int32 (point 6: Avoid scalar lowering)")
    assert drawn.summary == (
        "often takes ~1,000 cycles x 6 launches and has most to win of 2: "
        "suspected scalar-lowering at line 11, up to ~4.0x faster"
    )
    assert drawn.unmeasured == ("ops/norm.py::unused",)
    assert drawn.shapes == {"ops/norm.py::long": "M=64", "ops/norm.py::often": "N=8"}


def test_an_overflow_comes_first_and_is_no_suspicion():
    drawn = conclusion(row("heavy", case(10**6)), row("big", overflowing()))
    assert (drawn.kernel, drawn.rule) == ("ops/norm.py::big", "ub-overflow")
    assert "suspected" not in drawn.summary


def test_each_module_has_its_own_conclusion_and_device_functions_have_none():
    whole = report(
        row("a", case()),
        row("b", case(file="b.py"), file="b.py"),
        row("c", status="deselected", file="b.py"),
        row("helper", status="inlined", file="utils.py"),
    )
    assert [(each.operator, each.withheld, each.rule) for each in whole.conclusions] == [
        ("ops/norm.py", None, "memory-bound"),
        ("b.py", "c is deselected", None),
    ]


def test_unreliable_results_stay_out():
    guess = row("guess", case(10**6, "scalar-lowering", reliable=False))
    drawn = conclusion(guess, row("sure", case()))
    assert (drawn.kernel, drawn.unmeasured) == ("ops/norm.py::sure", (guess.id,))
    assert conclusion(guess).withheld == "none of its kernels was measured reliably"


def test_without_a_finding_the_top_pipe_is_named():
    drawn = conclusion(row("plain", case(9000, rule=None)), row("light", case(10, rule=None)))
    assert (drawn.withheld, drawn.rule, drawn.point) == (None, None, None)
    assert "no rule fires; the top pipe is VECTOR (~80% of Vector's work)" in drawn.summary


@pytest.mark.parametrize("evidence", ["simulator", "estimate"])
def test_only_the_simulator_may_speak_of_a_hardware_limit(evidence):
    drawn = conclusion(row("gemm", case(rule="compute-bound", evidence=evidence)))
    assert ("hardware limit" in drawn.next_step) == (evidence == "simulator")
    assert ("suspected" in drawn.summary) == ("~" in drawn.summary) == (evidence == "estimate")


def test_summed_cycles_are_never_weighed_against_elapsed_ones():
    timed, untimed = case(10), case(None)
    timed = replace(timed, vector=replace(timed.vector, summed_cycles=2000))
    drawn = conclusion(row("untimed", untimed), row("timed", timed))
    assert drawn.kernel == "ops/norm.py::timed"


def test_the_best_config_speaks_for_the_kernel():
    best = case(500, "compute-bound", config="B=64", rank=1)
    tuned = row("tuned", overflowing(config="B=512"), case(900, config="B=32", rank=2), best)
    assert (tuned.status, leading_case(tuned).config) == ("estimated", best.config)
    assert conclusion(tuned).rule == "compute-bound"


def test_when_no_config_fits_the_overflow_speaks():
    tuned = row("tuned", unmeasured("failed", config="B=3"), overflowing(config="B=512"))
    assert conclusion(tuned).rule == "ub-overflow"


def test_another_marker_that_overflows_is_not_hidden_by_one_that_fits():
    both = row("k", case(config="B=8"), overflowing(id="test_big", config="B=512"))
    assert (both.status, conclusion(both).rule) == ("failed", "ub-overflow")
