"""Guesses whether a test file that does not import has a budget for a kernel.

Such a file's markers cannot be read, so only its text and its imports can tell. When in doubt the
answer is yes: a budget must not lapse because its file broke.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.testnames import tests_among
from pytest_triton_sim.model import Kernel, KernelResult

#: A budget, or a marker whose arguments come from a mapping.
_BUDGET = re.compile(r"\bmax_cycles\b|\btriton_sim\((?:[^()]*,)?\s*\*\*")


def may_have_budget(
    file: Path, row: KernelResult, kernels: Sequence[Kernel], project: Project
) -> bool:
    """Whether the file may have a budget for the row's kernel, which is one of `kernels`."""
    imported = {file, *project.closure(file)}
    reached = {k.id for k in kernels if project.spell(project.root / k.file) in imported}
    with_budgets = list(filter(_has_budget, imported))
    if with_budgets:
        # Only a budget that is plainly for other kernels lets this one off.
        concerned = reached | _find_named_kernels(with_budgets, kernels)
        return not concerned or row.id in concerned
    if row.id not in reached:
        return False
    for folder in file.parents:
        conftest = folder / "conftest.py"
        if conftest.is_file():
            helpers = filter(_has_budget, {conftest, *project.closure(conftest)})
            if any(_may_mark(helper, file, row, kernels) for helper in helpers):
                return True
    return False


def _may_mark(conftest: Path, file: Path, row: KernelResult, kernels: Sequence[Kernel]) -> bool:
    """Whether a conftest, or a module that it imports, may put its budget on the file's tests."""
    named_tests = tests_among(_words(conftest))
    if named_tests & {file.stem, *_words(file)}:
        return True
    named_kernels = _find_named_kernels([conftest], kernels)
    if not named_kernels and not named_tests:
        return True  # It may be for any test.
    return row.id in named_kernels and all(case.max_cycles is None for case in row.cases)


def _find_named_kernels(files: Sequence[Path], kernels: Sequence[Kernel]) -> set[str]:
    return {k.id for k in kernels if any(k.name in _words(file) for file in files)}


def _has_budget(file: Path) -> bool:
    return _BUDGET.search(_text(file)) is not None


@functools.cache
def _words(file: Path) -> set[str]:
    return set(re.findall(r"\w+", _text(file)))


@functools.cache
def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""
