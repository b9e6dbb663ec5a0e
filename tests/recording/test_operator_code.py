"""Which edits change an operator, and which its test's set-up. Nothing is run."""

import ast

import pytest
from support.trees import write

from pytest_triton_sim.discovery.digests import CodeDigests
from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.recording.operator_code import split_code
from pytest_triton_sim.recording.steps import RecordedLaunch, Step, StepRun

FILES = {
    "lib/__init__.py": "from .ops import wide as exported\n",
    "lib/plans.py": "def plan(x):\n    return 11\n",
    "lib/ops.py": """
        import functools

        def kernel(x, block): ...
        def launch(x, block):
            kernel(x, block)

        class Base:
            def run(self, x):
                launch(x, self.block)
        class Op(Base):
            block = 12

        bound = functools.partial(launch, block=13)
        def wide(x): launch(x, 14)
        def narrow(x): launch(x, 15)
    """,
    "helpers.py": "SIZE = 21\ndef check(op):\n    op(22)\n",
    "inputs.py": "import pytest\n@pytest.fixture\ndef imported(): return 23\n",
    "plugged.py": "import pytest\n@pytest.fixture\ndef plugged(): return 24\n",
    "conftest.py": """
        import pytest
        pytest_plugins = ["plugged"]
        @pytest.fixture(name="x")
        def named(): return 25
    """,
    "test_it.py": """
        import helpers, lib
        from inputs import imported
        from lib import ops, plans

        def setup_module():
            global rows
            rows = 26

        def test_it(x, imported, plugged):
            ops.Op().run(x), ops.bound(rows), ops.launch(x, plans.plan(helpers.SIZE))
            helpers.check(lib.exported)

        def test_other(): ops.narrow(31)
    """,
}


def split(root, old="", new=""):
    """The code of a launch that came through `helpers.check`, after a replacement in every file."""
    assert any(old in text for text in FILES.values())
    write(root, {path: text.replace(old, new) for path, text in FILES.items()})

    def place(file, name):
        body = ast.parse((root / file).read_bytes()).body
        return f"{root / file}:{next(n.lineno for n in body if getattr(n, 'name', '') == name)}"

    stack = [("lib/ops.py", "launch"), ("helpers.py", "check"), ("test_it.py", "test_it")]
    callers = tuple(place(*each) for each in stack)
    launch = RecordedLaunch(
        place("lib/ops.py", "kernel"), "k", (), 1, 1, False, (), callers=callers
    )
    run = StepRun(Step("test_it.py::test_it", "test", owner="test_it"), [launch])
    candidate = Candidate(str(root / "test_it.py"), "test", 1)
    return split_code(run, candidate, CodeDigests(Project(root)))


@pytest.mark.parametrize(
    ("old", "new"), [("11", "1"), ("12", "1"), ("13", "1"), ("import wide", "import narrow")]
)
def test_library_code_that_the_test_names_is_the_operators_though_it_is_not_on_the_stack(
    tmp_path, old, new
):
    assert split(tmp_path).operator_digest != split(tmp_path, old, new).operator_digest


@pytest.mark.parametrize("size", ["21", "22", "23", "24", "25", "26"])
def test_helpers_and_every_kind_of_fixture_are_the_set_up(tmp_path, size):
    before, after = split(tmp_path), split(tmp_path, size, "1")
    assert before.operator_digest == after.operator_digest
    assert before.setup_digest != after.setup_digest


@pytest.mark.parametrize("old", ["31", "15"])
def test_what_only_another_test_uses_is_neither(tmp_path, old):
    assert split(tmp_path) == split(tmp_path, old, "1")
