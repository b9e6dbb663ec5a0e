"""Kernels that are written while a driver runs are measured. The scenarios share one run."""

import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

LOADER = """
import importlib.util, pathlib, tempfile

def load(text, **more):
    path = pathlib.Path(tempfile.mkdtemp()) / "made.py"
    path.write_text("import triton, triton.language as tl\\n" + text)
    spec = importlib.util.spec_from_file_location("made", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module).update(more)
    return module
"""
POINTWISE = '''
from loader import load

@triton.jit
def offsets(N: tl.constexpr):
    return tl.program_id(0) * N + tl.arange(0, N)

LAUNCHER = """
@triton.jit
def {name}_{rounds}(X, Y, N: tl.constexpr):
    at = offsets(N)
    x = tl.load(X + at)
    for _ in tl.static_range({rounds}):
        x = {name}(x)
    tl.store(Y + at, x)
"""

class pointwise:
    def __init__(self, scalar, copies=False):
        self.scalar, self.copies = scalar, copies

    def kernel(self, rounds):
        name = self.scalar.__name__
        text = LAUNCHER.format(name=name, rounds=rounds)
        if self.copies:
            module = load("@triton.jit\\n" + self.scalar.src + text, offsets=offsets)
        else:
            module = load(text, offsets=offsets, **{name: self.scalar})
        return getattr(module, f"{name}_{rounds}")

    def __call__(self, x, rounds=1):
        y = torch.empty_like(x)
        self.kernel(rounds)[(x.shape[0],)](x, y, x.shape[1])
        return y

@pointwise
@triton.jit
def square(x):
    return x * x

@triton.jit
def _softplus(x):
    return tl.log(1 + tl.exp(x))

softplus = pointwise(_softplus, copies=True)

@pointwise
@triton.jit
def untested(x):
    return -x
'''
FROM_TEXT = """
import texts
from loader import load

def write_helper(lines):
    lines += ["@triton.jit", "def plus_one(value):", "    return value + 1"]

def write_kernel(lines, width):
    lines += ["@triton.jit", "def increment_rows(X):"]
    lines.append(f"    at = tl.program_id(0) * {width} + tl.arange(0, {width})")
    lines.append("    tl.store(X + at, plus_one(tl.load(X + at)))")

def fill(x):
    load(texts.FILL.format(value=3)).fill_with[(1,)](x)

def increment(x):
    '''Not a template:

    @triton.jit
    def example(X): ...
    '''
    write_helper(lines := [])
    write_kernel(lines, x.shape[1])
    load("\\n".join(lines)).increment_rows[(x.shape[0],)](x)
"""
TEXTS = '''
FILL = """
@triton.jit
def fill_with(Target):
    tl.store(Target + tl.arange(0, 64), tl.full((64,), {value}, tl.float32))
"""
'''
TESTS = """
import from_text, ops

def test_square():
    x = torch.randn(4, 1024, device="npu")
    torch.testing.assert_close(ops.square(x), x * x)
    torch.testing.assert_close(ops.square(x, rounds=2), x**4)

def test_fill():
    from_text.fill(torch.ones(64, device="npu"))

def test_softplus():
    x = torch.randn(4, 8192, device="npu")
    torch.testing.assert_close(ops.softplus(x), torch.nn.functional.softplus(x))

@pytest.mark.parametrize("width", [1024, 65536])
def test_increment(width):
    from_text.increment(torch.ones(2, width, device="npu"))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.write("loader.py", LOADER)
    project.ops(POINTWISE)
    project.ops(FROM_TEXT, name="from_text.py")
    project.write("texts.py", TEXTS)
    project.tests(TESTS)
    return project


@pytest.fixture(scope="module")
def result(project):
    return project.run("--triton-sim-verify")


def test_a_generated_kernel_counts_for_the_function_that_it_was_made_from(result):
    case = result.case("square")
    assert (case["status"], case["verified"]) == ("estimated", True)
    assert "generated as square_1" in " ".join(case["notes"])
    assert result.report["generated"] == []


def test_kernels_from_one_function_are_told_apart(result):
    spent = result.case("square")["spent"]
    assert len({each["cycles"] for each in spent["distinct"]}) == spent["launches"] == 2


def test_a_copy_of_the_function_has_the_lines_of_the_original(project, result):
    sources = {(each["file"], each["line"]) for each in result.row("_softplus")["sources"]}
    assert ("ops.py", project.line_of("def _softplus")) in sources


def test_a_kernel_that_is_made_of_text_has_the_row_of_the_code_that_writes_it(result):
    cases = result.cases("from_text.py::write_kernel")
    assert sorted(case["status"] for case in cases) == ["estimated", "failed"]
    assert "increment" not in result.statuses
    assert "generated as fill_with" in " ".join(result.case("FILL")["notes"])


def test_text_that_only_serves_other_rows_is_not_missed(result):
    statuses = [result.statuses[name] for name in ("LAUNCHER", "write_helper", "offsets")]
    assert statuses == ["inlined"] * 3


def test_an_untested_function_is_not_told_to_launch_itself(result):
    reason = result.row("untested")["reason"]
    assert "add a test of an operator that uses it" in reason
    assert "scaffold" not in reason


def test_a_second_run_finds_the_same_launches_in_the_cache(project, result):
    project.write("conftest.py", "# Every driver runs again, and writes other temporary files.")
    again = project.run("-k", "square")
    assert again.case("square")["cached"]
    assert again.row("square")["sources"] == result.row("square")["sources"]
