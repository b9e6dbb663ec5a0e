"""Lets drivers carry on past their own checks, which cannot hold when launches are skipped.

Each `assert`, `raise` and bare call in driver code is wrapped so that an `AssertionError` from it
is dropped. That covers a project's own comparison helpers. Checks made by the operator itself,
such as on the shape of its input, still stop the driver: they are the reason for a missing launch.
"""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.machinery
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_triton_sim.discovery.testnames import is_test_code, is_test_function
from pytest_triton_sim.launch.syntax import called
from pytest_triton_sim.recording.child import bodies, expected_errors, reads
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.standin import callers, guesses, taint, witness
from pytest_triton_sim.standin.imports import when_imported
from pytest_triton_sim.system.files import relative

_HOOK = "__triton_sim_suppress__"
_WRAPPER = f"try: pass\nexcept BaseException:\n    if not {_HOOK}(): raise"
#: pytest's, unittest's and numpy's ways to expect an error.
_EXPECTING = ("raises", "Raises", "assertRaises", "assert_raises")
#: The job at hand. Its files' assertions are suppressed, and those of its kernels' files are not.
_jobs: list[Job] = []
#: By file and line: an operator's checks, where it shares a file with its driver.
_input_checks: set[tuple[str, int]] = set()
#: For each function that has led to a launch, the first of its lines that did.
_launching: dict[types.CodeType, int] = {}
#: The errors suppressed in this step that were raised outside driver code: where, and which.
_suppressed: dict[tuple[types.CodeType, int], str] = {}


def follow(job: Job) -> None:
    """Takes the job's files for the drivers, and those of its kernels for the operators."""
    _jobs[:] = [job]


def _is_operators_file(path: Path) -> bool:
    file = str(path)
    return any(file not in job.files and reads.is_kernel_file(job, file) for job in _jobs)


def install(job: Job) -> None:
    root = Path(job.setup.root)
    follow(job)
    real_get_code = importlib.machinery.SourceFileLoader.get_code

    def is_driver_code(path: Path) -> bool:
        if str(path) in _jobs[0].files:
            return True
        is_test = job.setup.owns(str(path)) and is_test_code(Path(relative(path, root)))
        return is_test and not _is_operators_file(path)

    def get_code(loader: Any, name: str) -> types.CodeType | None:
        path = loader.get_filename(name)
        if is_driver_code(_resolved(path)):
            return compile_driver(path)
        return real_get_code(loader, name)

    def is_suppressed() -> bool:
        error = sys.exc_info()[1]
        if not isinstance(error, AssertionError | pytest.fail.Exception):
            return False
        if _is_refusal_by_torch(error) or expected_errors.is_expected():
            return False
        frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        if _is_in_operator(frames) or isinstance(error, pytest.xfail.Exception):
            return False
        for code, line in frames:
            path = _resolved(code.co_filename)
            if job.setup.owns(str(path)) and not is_driver_code(path):
                where = f"AssertionError at {relative(path, root)}:{line}"
                _suppressed.setdefault((code, line), f"{where}: {error!s:.300}".rstrip(": "))
        return True

    setattr(builtins, _HOOK, is_suppressed)
    importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]
    when_imported("torch.testing", _mute_comparisons)
    if not job.setup.device:
        from pytest_triton_sim.standin import host_reads  # It imports torch.

        host_reads.forgivers.append(_would_suppress)


@functools.cache
def _resolved(name: str) -> Path:
    """Resolves each folder only once, as every look at a file is slow in the sandbox."""
    path = Path(name)
    if path.is_symlink() or path.name in ("", ".."):
        return path.resolve()
    return _resolved(str(path.parent)) / path.name


def _is_refusal_by_torch(error: BaseException) -> bool:
    """Whether torch has raised an error of its own, such as that it was built without CUDA."""
    *_, (raising, _) = traceback.walk_tb(error.__traceback__)
    module = callers.module_of(raising.f_globals)
    return module.startswith("torch.") and not module.startswith("torch.testing")


def _is_in_operator(frames: list[tuple[types.CodeType, int]]) -> bool:
    """Whether the innermost of these frames, which is the last, is an operator's own check."""
    code, line = frames[-1]
    return (code.co_filename, line) in _input_checks or any(
        code.co_name == "forward" or _is_operators_file(_resolved(code.co_filename))
        for code, _ in frames
    )


def _would_suppress() -> bool:
    """Whether an assertion that failed in the running code would be taken for a test's check."""
    from pytest_triton_sim.standin.flow import stack

    frames = [(frame.f_code, frame.f_lineno) for frame in stack.host_frames()][::-1]
    if not frames or _is_in_operator(frames):
        return False
    code, line = frames[-1]
    return line >= _launching.get(code, 0) or _HOOK in code.co_names


def note_launch() -> None:
    """Notes that each of the running functions leads to a launch from its present line."""
    for frame in callers.stack():
        line = frame.f_lineno
        _launching[frame.f_code] = min(line, _launching.get(frame.f_code, line))


def take_input_error() -> str | None:
    """Returns an error that was suppressed since the last call, but is a wrapper's own check.

    A wrapper outside the kernel's file looks like a comparison helper until it is seen to launch.
    """
    found = [why for (code, line), why in _suppressed.items() if line < _launching.get(code, 0)]
    _suppressed.clear()
    return found[0] if found else None


def compile_driver(path: str, rewriter: ast.NodeTransformer | None = None) -> types.CodeType:
    """Compiles a file with its assertions suppressed. Without `install`, it is plain compiling."""
    tree = ast.parse(Path(path).read_bytes(), path)
    tree = rewriter.visit(tree) if rewriter else tree
    if hasattr(builtins, _HOOK):
        _input_checks.update((path, line) for line in _lines_of_input_checks(tree))
        tree = _WrapChecks().visit(tree)
    return compile(bodies.mark(tree), path, "exec", dont_inherit=True)


def _lines_of_input_checks(tree: ast.Module) -> Iterator[int]:
    """Yields the lines of a wrapper's assertions before its first `kernel[grid](...)`."""
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        if function.args.args and not is_test_function(function.name):
            nodes = list(ast.walk(function))
            calls = [node for node in nodes if isinstance(node, ast.Call)]
            launches = [call for call in calls if isinstance(call.func, ast.Subscript)]
            launch = min((call.lineno for call in launches), default=0)
            for node in nodes:
                if isinstance(node, ast.Assert | ast.Raise) and node.lineno < launch:
                    yield from range(node.lineno, (node.end_lineno or node.lineno) + 1)


class _WrapChecks(ast.NodeTransformer):
    def visit_With(self, node: ast.With) -> ast.AST:
        calls = (x.context_expr for x in node.items if isinstance(x.context_expr, ast.Call))
        expects_failure = any(called(call).startswith(_EXPECTING) for call in calls)
        return node if expects_failure else self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        return self._wrap(node) if isinstance(node.value, ast.Call) else node

    def _wrap(self, node: ast.stmt) -> ast.stmt:
        wrapper = ast.parse(_WRAPPER).body[0]
        assert isinstance(wrapper, ast.Try)
        for part in ast.walk(wrapper):
            ast.copy_location(part, node)
        wrapper.body = [node]
        return wrapper

    visit_Assert = visit_Raise = _wrap


def _mute_comparisons(testing: Any) -> None:
    """Turns torch's comparisons off: they would fail anyway, and describing that takes long."""

    def compare(*args: Any, **kwargs: Any) -> None:
        witness.tell_check(args)
        if taint.step.has_launched:
            guesses.note("skipped")  # It matters only if host code would catch the failure.

    testing.assert_close = testing.assert_allclose = compare
