"""Random edits to a project's drivers, markers, shards and baseline: real runs, known answers.

Set TRITON_SIM_TEST_SEEDS to try more than the usual few.
"""

import json
import os
import random
import shutil
from dataclasses import dataclass, field

import pytest
from support import needs
from support.project import scale

from pytest_triton_sim.cli import main

pytestmark = needs.compiler

KERNELS = 3
BUDGETS = {
    "none": "",
    "named": '@pytest.mark.triton_sim("_{kernel}", max_cycles=3000)\n',
    "unnamed": "@pytest.mark.triton_sim(max_cycles=3000)\n",
    "helper": "import budgets\n@budgets.LIMIT\n",
}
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
DISTRACTIONS = ("ideal test", "five files", "moved", "renamed", "comment")


@dataclass
class Operator:
    """A module with one kernel, and its test."""

    number: int
    budget: str
    harm: str | None = None
    distractions: list[str] = field(default_factory=list)

    def write(self, project):
        name, edits = f"op{self.number}", [self.harm, *self.distractions]
        kernel = f"{name}_v2" if "renamed" in edits else name
        module = f"moved_{name}" if "moved" in edits else name
        factor = "tl.load(X + (offsets * offsets) % n)" if "slower" in edits else self.number + 2
        call = {
            "large extra launch": f"{kernel}(x), {kernel}(torch.ones(2**20))",
            "more launches": f"[{kernel}(part) for part in x.chunk(4)]",
            "breaks midway": f"{kernel}(x), len(x) < 512 or 1 / 0",
            "launches nothing": "x * 2",
        }.get(self.harm, f"{kernel}(x)")
        project.ops(scale(kernel, factor), f"def run(x): return {call}", name=f"src/{module}.py")
        head = f"import {module} as op" + ", absent" * ("does not import" in edits)
        head += "\n# A comment." * ("comment" in edits)
        marks = BUDGETS[self.budget].format(kernel=kernel)
        marks += "@pytest.mark.skip\n" * ("skipped" in edits)
        test = f"{marks}def test_{name}():\n    for n in (256, 512): op.run(torch.ones(n))"
        project.tests(head, test, name=f"tests/test_{name}.py")
        other = f"import {module} as op\ndef test_{name}_more(): op.{kernel}(torch.ones({{}}))"
        if "ideal test" in edits:
            project.tests(other.format(16384), name=f"tests/test_{name}_ideal.py")
        for letter in "abcde" * ("five files" in edits):
            project.tests(other.format(64), name=f"tests/{letter}_{name}_test.py")


def write(project, operators):
    for folder in ("src", "tests"):
        shutil.rmtree(project.path / folder, ignore_errors=True)
    project.write(
        "tests/budgets.py", "import pytest", "LIMIT = pytest.mark.triton_sim(max_cycles=3000)"
    )
    for operator in operators:
        operator.write(project)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRITON_SIM_TEST_SEEDS", "3"))))
def test_an_unsettled_obligation_never_exits_0(project, seed, capsys):
    rng = random.Random(seed)
    project.pytester.makeini("[pytest]\npythonpath = src")
    operators = [Operator(number, rng.choice(list(BUDGETS))) for number in range(KERNELS)]
    write(project, operators)
    first = project.run()
    assert first.ret == 0

    baseline, held = first.report, set(range(KERNELS))
    change = rng.choice(["none", "none", "lacks a kernel", "other model"])
    if change == "lacks a kernel":
        held.remove(0)
        del baseline["kernels"][0]
    elif change == "other model":
        held.clear()
        baseline["toolchain"]["model"] = "0"
    project.write("base.json", json.dumps(baseline))
    for operator in operators:
        operator.harm = rng.choice([*HARMS, *[None] * 4])
        operator.distractions = rng.sample(DISTRACTIONS, rng.randrange(3))
    write(project, operators)
    unsettled = {
        each.number
        for each in operators
        if each.harm and (each.number in held or (each.budget != "none" and HARMS[each.harm]))
    }

    def check(status, report):
        reasons = " ".join(report["gate"]["reasons"])
        blamed = {number for number in range(KERNELS) if f"op{number}" in reasons}
        assert (status, blamed) == (int(bool(unsettled)), unsettled), (operators, change, reasons)

    options = ("--triton-sim-baseline=base.json", "--triton-sim-fail-under=0")
    whole = project.run(*options)
    check(whole.ret, whole.report)

    if rng.random() < 0.5:
        shards = [["-k", "op1"], ["-k", "not op1"]]
    else:
        files = sorted(f"tests/{path.name}" for path in project.path.glob("tests/*test*.py"))
        rng.shuffle(files)
        shards = [files[::2], files[1::2]]
    for number, arguments in enumerate(shards):
        project.run(*options, *arguments, f"--triton-sim-report=json:{number}.json")
    capsys.readouterr()
    status = main(["merge", "0.json", "1.json", "--json"])
    check(status, json.loads(capsys.readouterr().out))
