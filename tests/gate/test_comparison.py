from dataclasses import replace

import pytest
from support.synthetic import case, overflowing, report, row, terms, unmeasured

from pytest_triton_sim.diagnosis.configs import flatten
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate.comparison import check_comparable
from pytest_triton_sim.gate.obligations import judge
from pytest_triton_sim.model import Change, Driver, Finding, LaunchCost, Spent, TensorInfo

BASELINE = report(row("k", case(1000)))
UNUSABLE = [
    case(10, shrunk=True, shape={"M": 16}),
    case(10, reliable=False),
    case(None),
    unmeasured("timeout"),
    overflowing(),
    replace(case(2), findings=(Finding("degenerate-launch"),)),
]


def judged(*cases, baseline=BASELINE, **fields):
    return judge(row("k", *cases, **fields), baseline and terms(baseline))


def test_a_budget_may_be_met_exactly():
    assert judged(case(1000, max_cycles=1000), baseline=None).failures == ()
    over = judged(case(1001, max_cycles=1000), baseline=None)
    assert over.failures == ("~1,001 cycles exceed max_cycles=1000",)
    assert over.cases[0].baseline is None


@pytest.mark.parametrize(("cycles", "percent"), [(500, -50), (1000, 0), (1050, 5)])
def test_within_the_allowed_regression(cycles, percent):
    result = judged(case(cycles))
    assert (result.failures, result.cases[0].baseline) == (
        (),
        Change(1000, percent, "", 1000, cycles),
    )


def test_past_the_allowed_regression():
    assert judged(case(1051)).failures == (
        "~1,051 cycles are ~5.1% over the baseline's ~1,000 (5% is allowed)",
    )


@pytest.mark.parametrize("unusable", UNUSABLE)
def test_what_was_not_measured_satisfies_no_baseline_and_sets_none(unusable):
    assert "has a baseline but was not measured" in judged(unusable).failures[0]
    result = judged(case(10**6), baseline=report(row("k", unusable)))
    assert result.failures == ()
    assert "not measured in the baseline" in result.cases[0].baseline.note


@pytest.mark.parametrize("fields", [{"shrunk": True}, {"reliable": False}, {"status": "timeout"}])
def test_what_was_not_measured_satisfies_no_budget(fields):
    (failure,) = judged(case(10, max_cycles=99, **fields), baseline=None).failures
    assert failure.startswith("has max_cycles=99 but was not measured")


@pytest.mark.parametrize(
    ("status", "fails"),
    [("not-triggered", True), ("failed", True), ("excluded", False), ("deselected", False)],
)
def test_a_row_without_cases(status, fails):
    assert bool(judged(status=status).failures) == fails
    assert judged(status=status, baseline=report(row("k", status="failed"))).failures == ()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"shape": {"M": 128}}, "M=64 before, M=128 now"),
        ({"tensors": {"x_ptr": TensorInfo((64, 256), "float32")}}, "float32[64x256] now"),
        ({"tensors": {"x_ptr": TensorInfo((64, 128), "float16")}}, "float16[64x128] now"),
        ({"tensors": {}}, "no x_ptr now"),
    ],
)
def test_another_driver_at_another_shape_is_not_compared(fields, said):
    result = judged(case(9000, id="test_other.py::test_it", **fields))
    assert result.cases[0].baseline.percent is None
    assert said in result.uncompared[0]
    assert said in result.failures[0]
    assert said in result.cases[0].baseline.note


@pytest.mark.parametrize(
    "fields",
    [
        {"grid": (8, 1, 1), "constexprs": {"BLOCK": 8}, "config": "BLOCK=8"},
        {"id": "test_renamed.py::test_it"},
        {"tensors": {"scratch": TensorInfo((7,), "float32")}},
        {"tensors": {"renamed": TensorInfo((64, 128), "float32")}},
    ],
)
def test_tuning_and_renaming_do_not_escape_the_baseline(fields):
    assert judged(case(9000, **fields)).failures


def test_a_tuple_in_a_shape_equals_the_list_that_json_made_of_it():
    baseline = report(row("k", case(1000, shape={"size": [4, 8]})))
    assert judged(case(2000, shape={"size": (4, 8)}), baseline=baseline).failures


def test_each_case_meets_its_own_baseline():
    def pair(small, large):
        return case(small, id="small", shape={"M": 1}), case(large, id="large", shape={"M": 9})

    baseline = report(row("k", *reversed(pair(100, 900))))
    result = judged(unmeasured("failed", id="new"), *pair(200, 900), baseline=baseline)
    assert [each.baseline.percent for each in result.cases] == [None, 100, 0]
    (failure,) = result.failures
    assert failure.endswith(" in small")


def spending(*launches, complete=True, **driver):
    """A case from the (count, cycles, size) of each distinct launch. The first is shown."""
    distinct = tuple(
        LaunchCost(count, cycles, tensors={"x": TensorInfo((size,), "float32")})
        for count, cycles, size in launches
    )
    total = sum(count * cycles for count, cycles, _ in launches) if complete else None
    return case(
        distinct[0].cycles,
        tensors=distinct[0].tensors,
        launches=distinct[0].count,
        driver=Driver("test_norm.py::test_norm", "test", **{"digest": "a", **driver}),
        spent=Spent(
            sum(each.count for each in distinct), total, "" if complete else "why", distinct
        ),
    )


def without_sum(cycles, size, launches):
    return case(cycles, tensors={"x": TensorInfo((size,), "float32")}, launches=launches)


ONE = spending((1, 1000, 64))


@pytest.mark.parametrize(
    ("old", "new", "percent", "fails"),
    [
        (ONE, spending((8, 250, 8)), 100, True),
        (spending((8, 250, 8)), ONE, -50, False),
        (ONE, spending((1, 1000, 64), (1, 500, 8)), 50, True),
        # An edited test is the same case while its launches cover the same tensors.
        (ONE, spending((8, 250, 8), digest="b"), 100, True),
        (ONE, spending((2, 1000, 64), digest="b"), None, True),
        (ONE, spending((1, 9000, 4096), digest="b"), None, True),
        (ONE, spending((1, 9000, 4096), parameters={"n": "4096"}), None, True),
        # What is only a part must not pass for a gain.
        (ONE, spending((1, 10, 8), complete=False), None, True),
        (ONE, spending((2, 10, 8), stopped="broke"), None, True),
        (spending((2, 10, 8), stopped="broke"), spending((1, 10, 8), stopped="broke"), None, True),
        (spending((2, 10, 8), stopped="broke"), spending((2, 10, 8), stopped="broke"), 0, False),
        (spending((9, 10, 8), complete=False), spending((9, 20, 8), complete=False), 100, True),
        # A case without `spent` has one launch's cycles, and counts launches of every size.
        (without_sum(1000, 64, 1), spending((8, 250, 8)), 100, True),
        (without_sum(1000, 64, 3), spending((2, 9000, 4096), (1, 1000, 64)), 0, False),
        (without_sum(1000, 64, 10), spending((1, 2000, 64)), 100, True),
        (without_sum(1000, 64, 2), spending((4, 1000, 64)), 100, True),
        (without_sum(1000, 64, 2), spending((4, 1000, 8)), None, True),
    ],
)
def test_what_the_driver_spends_is_compared(old, new, percent, fails):
    result = judged(new, baseline=report(row("k", old)))
    assert (result.cases[0].baseline.percent, bool(result.failures)) == (percent, fails)
    assert bool(result.uncompared) == (percent is None)


@pytest.mark.parametrize("fail_on", [(), ("uncompared",)])
def test_a_resized_test_of_an_unchanged_operator_fails_only_on_request(fail_on):
    baseline = terms(report(row("k", ONE)))
    kernel = replace(baseline.kernels[0], unchanged=(ONE.id,))
    resized = row("k", spending((1, 9000, 4096), digest="b"))
    result = judge(resized, replace(baseline, kernels=(kernel,)), fail_on)
    assert (len(result.uncompared), len(result.failures)) == (1, len(fail_on))


def test_only_the_best_config_is_judged_and_against_the_earlier_best():
    baseline = report(row("k", case(1000, config="A", rank=1), case(3000, config="B", rank=2)))
    result = judged(
        case(2000, config="A", rank=2, max_cycles=1500),
        case(1020, config="B", rank=1, max_cycles=1500),
        overflowing(config="C", max_cycles=1500),
        baseline=baseline,
    )
    assert result.failures == ()
    assert [each.baseline.percent for each in flatten(result.cases)] == [100, 2, None]


def test_another_back_end_or_chip_is_refused():
    check_comparable(BASELINE, "offline", "ascend910b1")
    with pytest.raises(UserError, match="offline back end, not msprof"):
        check_comparable(BASELINE, "msprof", "Ascend910B1")
    with pytest.raises(UserError, match="Ascend910B1, not Ascend910B4"):
        check_comparable(BASELINE, "offline", "Ascend910B4")
