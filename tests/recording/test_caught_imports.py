"""A caught import is blamed exactly if the kernel is launched once the module is there."""

import random
import textwrap

import pytest
from support import needs
from support.project import SharedProject, driver, scale
from support.recorder import Recorder

from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.recording import reasons
from pytest_triton_sim.recording.caught_imports import Ways
from pytest_triton_sim.recording.policy.cases import SearchResult
from pytest_triton_sim.recording.policy.files import Recording

pytestmark = needs.compiler

FALLBACK = "def twice(x): return x * 2"
#: Ways to catch a failure of the statements in `{0}`.
GUARDS = (
    "try:\n{0}\nexcept ImportError:\n    pass",
    "try:\n{0}\nexcept (OSError, ModuleNotFoundError) as error:\n    print(error)",
    "import contextlib\nwith contextlib.suppress(Exception):\n{0}",
)


def write_library(project, chance, name):
    """Writes a library whose optional import may or may not decide whether its kernel runs."""
    project.ops(scale(f"run_{name}"), name=f"{name}_kernels.py")
    project.write(f"{name}_extras.py", f"import {name}_absent\nCOLOURS = 8")
    needing = chance.choice(
        [
            f"import {name}_absent",
            f"from {name}_extras import COLOURS",
            f"import importlib; importlib.import_module('{name}_absent')",
        ]
    )
    fast = f"from {name}_kernels import run_{name} as twice"
    project.write(f"{name}_backend.py", needing, fast)

    def guarded(*lines):
        return chance.choice(GUARDS).format(textwrap.indent("\n".join(lines), "    "))

    def choosing(condition):
        call = f"run_{name}(x) if {condition} else x * 2"
        return f"from {name}_kernels import run_{name}\ndef twice(x): return {call}"

    flagging = f"IS_THERE = False\n{guarded(needing, 'IS_THERE = True')}"
    body = textwrap.indent(guarded(needing, "return True"), "    ")
    probing = f"def is_there():\n{body}\n    return False"
    layouts = [
        (FALLBACK, guarded(needing, fast)),
        (FALLBACK, guarded(f"from {name}_backend import twice")),
        (f"try:\n    {fast}\n    {needing}\nexcept ImportError:\n    {FALLBACK}",),
        (flagging, choosing("IS_THERE")),
        (flagging, choosing("x.dim() > 1")),
        (choosing("x.dim() > 1"), guarded(needing)),
        (guarded(f"from {name}_absent.ops import twice"), choosing("x.dim() > 1")),
        (flagging, choosing("not IS_THERE and x.dim() > 1")),
        (probing, choosing("is_there() and x.dim() == 1")),
    ]
    project.write(f"{name}.py", *layouts[int(name[3:]) % len(layouts)])
    project.tests(driver("twice", module=name), name=f"test_{name}.py")


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    with Recorder(SharedProject(tmp_path_factory)) as recorder:
        yield recorder


@pytest.mark.parametrize("seed", range(27))
def test_the_reason_is_true_and_its_fix_works(recorder, seed):
    project, name = recorder.project, f"lib{seed}"
    write_library(project, random.Random(seed), name)
    runs = recorder.record(f"test_{name}.py").journal.runs
    assert not any(run.recorded for run in runs)

    files, sources = sorted(project.path.glob(f"*{name}[._]*py")), Project(project.path)
    (kernel,) = find_kernels(files, sources).kernels
    candidate = Candidate(f"test_{name}.py", "test", 3, ("test_twice",), leading=("test_twice",))
    search = SearchResult([], [], [Recording(candidate, runs)])
    row = reasons.explain_search(kernel, search, project.path, Ways(files, sources).to)

    project.write(f"{name}_absent.py", "")
    is_mended = bool(recorder.record(f"test_{name}.py").run("twice").recorded)
    assert (f"{name}_absent" in row.reason) == is_mended
