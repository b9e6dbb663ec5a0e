"""A kernel is said to have no test only if it has none, however crowded the way to it is."""

import random
from pathlib import Path

import pytest
from support.trees import KERNEL, write

from pytest_triton_sim.discovery.drivers import Eligible, plan
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.discovery.sources import python_files
from pytest_triton_sim.recording import reasons
from pytest_triton_sim.recording.policy.cases import SearchResult
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.steps import Ending, Step, StepRun
from pytest_triton_sim.recording.trace import Trace


def write_library(root, chance, is_listed):
    """Writes a library whose tests all use its table. Returns the one that calls the last entry."""
    entries = [f"op{number}" for number in range(chance.choice([10, 300]))]
    depth, tests = chance.randrange(6), chance.randint(1, 9)
    layers = [f"def layer{number + 1}(n): layer{number}(n)" for number in range(depth)]
    table = f"ALL = ({', '.join(entries)}, {'cummin.run' if is_listed else 'None'})"
    sources = {
        "cummin.py": KERNEL + "def run(): k[1]()\n",
        "api.py": "\n".join(["import cummin", table, "def layer0(n): ALL[n]()", *layers]),
    }
    names = [f"test_use{number}.py" for number in range(tests)]
    launching = chance.choice(names)
    for name in names:
        entry = -1 if name == launching else 0
        sources[name] = f"import api\ndef test_it(): api.layer{depth}({entry})"
    write(root, sources)
    return root / launching


def search(root, tests):
    """The files that would be tried, and the kernel's row if they launched only other kernels."""
    files, project = python_files([root]), Project(root)
    (kernel,) = find_kernels(files, project).kernels
    planned = plan([kernel], files, Eligible(frozenset(tests), frozenset(), frozenset()), project)
    tried = planned.candidates[kernel.id][: LIMITS.max_files]
    run = StepRun(
        Step("test_it", "test", function="test_it"),
        ending=Ending("passed", trace=Trace({"/other.py:1": 1})),
    )
    explored = [Recording(each, [run]) for each in tried]
    result = SearchResult([], [], explored, left_out=planned.left_out.get(kernel.id))
    row = reasons.explain_search(kernel, result, root, way_to=None)
    return [Path(each.file) for each in tried], row


@pytest.mark.parametrize("seed", range(40))
def test_a_test_that_launches_the_kernel_is_tried_or_the_reason_says_that_files_were_left(
    tmp_path, seed
):
    launching = write_library(tmp_path, random.Random(seed), is_listed=True)
    tried, row = search(tmp_path, tmp_path.glob("test_*"))
    if launching not in tried:
        assert "reaches it" not in row.reason and "were not run" in row.reason
        assert "pytest --triton-sim cummin.py::k TEST_FILE" in row.reason
        assert search(tmp_path, [launching])[0] == [launching]


@pytest.mark.parametrize("seed", range(10))
def test_a_kernel_that_nothing_uses_is_still_said_to_have_no_test(tmp_path, seed):
    write_library(tmp_path, random.Random(seed), is_listed=False)
    _, row = search(tmp_path, tmp_path.glob("test_*"))
    assert row.cause.kind == "no-driver"
