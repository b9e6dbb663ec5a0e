"""A conclusion takes what wins the operator most. The reports are synthetic."""

from dataclasses import replace

import pytest
from support import synthetic

from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.model import Finding, Operator, OperatorStep, Tuned

IN_TORCH = {"steps": "cast", "lines": "ops.py:3", "kind": "alone"}


def conclude(torch_gain, tuned_gain=None, partial=None):
    """The conclusion on an operator that spends half of its time in a kernel at its limit."""
    tuned = tuned_gain and Tuned({"BLOCK": 64}, (48,), 1, "estimate", gain=tuned_gain)
    case = replace(synthetic.case(10_000, tuned=tuned), findings=(Finding("near-limit"),))
    row = synthetic.row("_norm", case)
    steps = (
        OperatorStep("torch", "cast", "ops.py", 3, 10_000),
        OperatorStep("kernel", row.name, "ops.py", 4, 10_000, kernel=row.id),
    )
    found = worded(Finding("torch-work", 0.5, gain=torch_gain, figures=IN_TORCH))
    operator = Operator("ops.py::norm", case.run_id, 20_000, steps, partial=partial)
    (conclusion,) = synthetic.report(
        row, operators=(replace(operator, findings=(found,)),)
    ).conclusions
    return conclusion


def test_the_tuners_gain_counts_by_what_it_wins_the_operator():
    tuned = conclude(torch_gain=1.2, tuned_gain=2)
    assert "BLOCK=64" in tuned.next_step
    assert (tuned.gain, tuned.operator_gain) == (2, pytest.approx(4 / 3))
    assert conclude(torch_gain=1.5, tuned_gain=2).rule == "torch-work"


def test_a_partial_total_promises_nothing_for_the_whole():
    tuned = conclude(torch_gain=1.2, tuned_gain=2, partial="the cost of sort is not known")
    assert (tuned.gain, tuned.operator_gain) == (2, None)
    own = conclude(torch_gain=1.5, partial="the cost of sort is not known")
    assert (own.rule, own.operator_gain) == ("torch-work", None)
