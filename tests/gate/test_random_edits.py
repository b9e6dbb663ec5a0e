"""Random edits to kernels, drivers, budgets, shards and the baseline, whose verdict is known.

The cases are synthetic. Set TRITON_SIM_TEST_SEEDS to try more seeds than usual.
"""

import os
import random
from dataclasses import dataclass, replace

from support.synthetic import case, report, row

from pytest_triton_sim.gate.merge import merge
from pytest_triton_sim.gate.obligations import judge
from pytest_triton_sim.model import Baseline, BaselineKernel, Driver, LaunchCost, Spent, TensorInfo

KERNELS = 3
CYCLES, BUDGET = 1000, 3000
#: Each harm, and whether it breaks a budget. Every one breaks a baseline.
HARMS = {
    "slower": True,
    "large extra launch": True,
    "more launches": False,
    "breaks midway": True,
    "does not import": True,
    "skipped": True,
    "launches nothing": True,
}
DISTRACTIONS = ("another test", "renamed test", "renamed kernel")
MEASURED = case(CYCLES, rule=None)


def launches(test, *costs, digest="same", stopped=None):
    """The case of a test whose distinct launches have these counts, cycles and sizes."""
    distinct = tuple(
        LaunchCost(count, cycles, tensors={"x": TensorInfo((size,), "float32")})
        for count, cycles, size in costs
    )
    total = sum(each.count * each.cycles for each in distinct)
    return replace(
        MEASURED,
        id=test,
        cycles=distinct[0].cycles,
        tensors=distinct[0].tensors,
        launches=distinct[0].count,
        driver=Driver(test, "test", digest=digest, stopped=stopped),
        spent=Spent(sum(each.count for each in distinct), total, "", distinct),
    )


def not_launched(test, status, stopped):
    blank = replace(launches(test, (1, 0, 0), stopped=stopped), status=status)
    return replace(blank, cycles=None, spent=None, tensors={})


@dataclass
class Operator:
    """A kernel and its test, with the edits to them."""

    number: int
    has_budget: bool
    harm: str | None = None
    distractions: tuple[str, ...] = ()

    @property
    def name(self):
        return f"op{self.number}{'_v2' if 'renamed kernel' in self.distractions else ''}"

    @property
    def cases(self):
        function = "test_renamed" if "renamed test" in self.distractions else "test_it"
        test = f"test_{self.number}.py::{function}"
        small, large = (1, CYCLES, 256), (1, CYCLES, 512)
        own = {
            None: launches(test, large, small),
            "slower": launches(test, (1, 9 * CYCLES, 512), small),
            "large extra launch": launches(test, large, small, (1, 9 * CYCLES, 2**20)),
            "more launches": launches(test, (4, CYCLES, 128), (4, CYCLES, 64)),
            "breaks midway": launches(test, small, stopped="broke"),
            "does not import": not_launched(test, "failed", "broke"),
            "skipped": not_launched(test, "not-triggered", "was skipped"),
            "launches nothing": not_launched(test, "not-triggered", None),
        }[self.harm]
        cases = [replace(own, max_cycles=BUDGET if self.has_budget else None)]
        if "another test" in self.distractions:
            cases.insert(0, launches(f"more_{self.number}.py::test", (1, 10, 64), digest="other"))
        return cases


def run(operators, baseline, files=None, names=None):
    """The report of a run, which may have only some of the drivers' `files` or kernels' `names`."""

    def runs(case):
        return files is None or case.id.partition("::")[0] in files

    kernels = tuple(
        replace(each, elsewhere=tuple(old.id for old in each.cases if not runs(old)))
        for each in baseline.kernels
    )
    baseline, rows = replace(baseline, kernels=kernels), []
    for operator in operators:
        if names is not None and operator.name not in names:
            rows.append(row(operator.name, status="deselected"))
        elif cases := list(filter(runs, operator.cases)):
            rows.append(row(operator.name, *cases))
        else:
            rows.append(row(operator.name, status="not-triggered"))
    return report(*(judge(each, baseline) for each in rows), fail_under=0, baseline=baseline)


def check_one_project(rng):
    operators = [Operator(number, rng.random() < 0.6) for number in range(KERNELS)]
    old_rows = [row(each.name, *each.cases) for each in operators]
    for operator in operators:
        operator.harm = rng.choice([*HARMS, *[None] * 4])
        operator.distractions = tuple(rng.sample(DISTRACTIONS, rng.randrange(3)))

    flaw = rng.choice([None, None, "lacks a kernel", "other model"])
    known = operators[1:] if flaw == "lacks a kernel" else operators
    kernels = []
    for operator in known:
        old, now = old_rows[operator.number], row(operator.name, status="failed")
        kernels.append(BaselineKernel(now.id, old.id, old.status, old.cases))
    baseline = Baseline("base.json", 5, tuple(kernels), "0" if flaw == "other model" else None)
    held = [] if flaw == "other model" else known
    unsettled = {
        each.number
        for each in operators
        if each.harm and (each in held or (each.has_budget and HARMS[each.harm]))
    }

    if rng.random() < 0.5:
        names = [each.name for each in rng.sample(operators, KERNELS)]
        shards = [run(operators, baseline, names=part) for part in (names[:1], names[1:])]
    else:
        files = [f"{kind}_{number}.py" for kind in ("test", "more") for number in range(KERNELS)]
        rng.shuffle(files)
        shards = [run(operators, baseline, files=part) for part in (files[::2], files[1::2])]
    for whole in (run(operators, baseline), merge(shards)):
        reasons = " ".join(whole.gate.reasons)
        blamed = {number for number in range(KERNELS) if f"::op{number}" in reasons}
        passes = not unsettled and flaw != "other model"
        assert (whole.gate.passed, blamed) == (passes, unsettled), (operators, flaw, reasons)


def test_an_unsettled_obligation_never_passes_in_a_whole_run_or_in_merged_shards():
    for seed in range(int(os.environ.get("TRITON_SIM_TEST_SEEDS", "100"))):
        check_one_project(random.Random(seed))
