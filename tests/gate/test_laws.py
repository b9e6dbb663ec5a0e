"""The gate's laws, over random edits to operators, tests and fixtures. These are real runs.

Set TRITON_SIM_TEST_SEEDS to try more projects than one.
"""

import functools
import os
import random

import pytest
from support import needs
from support.edited_operators import (
    HARMS,
    NEW_FAULTS,
    REFACTORINGS,
    RESIZINGS,
    REWRITES,
    TIDYINGS,
    draw,
)
from support.project import SharedProject

pytestmark = needs.compiler

HELD = "--triton-sim-baseline=base.json"
#: Gives every test a budget that it meets.
CONFTEST = """
    import pytest

    def pytest_addoption(parser):
        parser.addoption("--budget", action="store_true")

    def pytest_collection_modifyitems(config, items):
        for item in items if config.getoption("--budget") else ():
            item.add_marker(pytest.mark.triton_sim(max_cycles=10**9))
"""
RECIPES = [
    *[(HARMS, RESIZINGS)] * 3,
    *[(HARMS, RESIZINGS, REFACTORINGS, TIDYINGS)] * 3,
    (HARMS, TIDYINGS),
    *[(NEW_FAULTS, REFACTORINGS)] * 2,
    *[(REWRITES, REFACTORINGS, TIDYINGS)] * 2,
    (RESIZINGS,),
    (RESIZINGS, TIDYINGS),
]


class PullRequest:
    def __init__(self, project, seed):
        self.operators = draw(random.Random(seed), *RECIPES)
        project.ini("pythonpath = .")
        project.write("conftest.py", CONFTEST)
        for operator in self.operators:
            operator.write(project, is_edited=False)
        assert project.run("--triton-sim-report=json:base.json").ret == 0
        for operator in self.operators:
            operator.write(project, is_edited=True)
        self.run = functools.cache(project.run)

    def failing(self, *options):
        """The operators that fail a gate which asks for every kernel to be measured."""
        result = self.run(*options)
        reasons = " ".join(result.report["gate"]["reasons"])
        return {
            each
            for each in self.operators
            if each.row(result)["status"] != "estimated" or f"op_{each.number}.py::" in reasons
        }

    def edited_by(self, table):
        return {each for each in self.operators if not table.keys().isdisjoint(each.edits)}


@pytest.fixture(scope="module", params=range(int(os.environ.get("TRITON_SIM_TEST_SEEDS", "1"))))
def change(request, tmp_path_factory):
    return PullRequest(SharedProject(tmp_path_factory), request.param)


def test_a_change_cannot_excuse_itself(change):
    assert change.edited_by(HARMS | NEW_FAULTS) - change.failing(HELD) == set()


def test_an_edit_that_changes_no_launch_never_fails(change):
    same_launches = set(change.operators) - change.edited_by(HARMS | NEW_FAULTS | RESIZINGS)
    assert same_launches & change.failing(HELD) == set()
    for operator in same_launches:
        assert operator.row(change.run(HELD))["uncompared"] == [], operator


def test_a_test_may_be_resized_if_its_operator_is_left_alone(change):
    resized = change.edited_by(RESIZINGS) - change.edited_by(HARMS)
    assert resized & change.failing(HELD) == set()


@pytest.mark.parametrize(
    ("fewer", "more"),
    [
        ((), (HELD,)),
        ((), ("--budget",)),
        (("--triton-sim-shapes=small",), ()),
        ((HELD,), (HELD, "--triton-sim-shapes=all", "--triton-sim-verify")),
    ],
    ids=["baseline", "budget", "more shapes", "all shapes and verifying"],
)
def test_more_checks_never_pass_more(change, fewer, more):
    assert change.failing(*fewer) - change.failing(*more) == set()
