"""Hands the options of a conftest that pytest has not loaded to the drivers below that conftest.

pytest loads the conftests above its arguments. Ours name kernels, so the tests' own options, such
as `--run-all`, would be unknown. They are read from the source, as a conftest may import anything.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.launch.syntax import called

_FLAGS = ("store_true", "store_false", "store_const", "append_const", "count")


@dataclass(frozen=True)
class SplitArguments:
    """Arguments for pytest, parted by who knows them."""

    common: list[str]
    #: The words for the drivers below each conftest, by its path.
    by_conftest: dict[str, tuple[str, ...]]


def split(words: Sequence[str], known: Collection[str], folder: Path) -> SplitArguments:
    """Takes out each option that is not `known`, if conftests in the `folder` define it."""
    unknown = {word.partition("=")[0] for word in words if word.startswith("-")}
    unknown = {name for name in unknown if name not in known and name[:2] not in known}
    defined = list(_definitions(unknown, folder)) if unknown else []
    found, pending = SplitArguments([], {}), list(words)
    while pending:
        option = [word := pending.pop(0)]
        owners = [each for each in defined if each.name == word.partition("=")[0]]
        if not owners:
            found.common.append(word)
            continue
        most = 0 if "=" in word else owners[0].most_values
        while pending and len(option) <= most and not pending[0].startswith("--"):
            option.append(pending.pop(0))
        for conftest in dict.fromkeys(str(each.conftest) for each in owners):
            found.by_conftest[conftest] = (*found.by_conftest.get(conftest, ()), *option)
    return found


@dataclass(frozen=True)
class _Definition:
    name: str
    conftest: Path
    most_values: float


def _definitions(names: set[str], folder: Path) -> Iterator[_Definition]:
    for file in (each for each in sources.python_files([folder]) if each.name == "conftest.py"):
        try:
            nodes = ast.walk(sources.parse(file))
        except sources.SourceError:
            continue
        for call in (n for n in nodes if isinstance(n, ast.Call) and called(n) == "addoption"):
            spellings = (each.value for each in call.args if isinstance(each, ast.Constant))
            for name in names.intersection(spellings):
                yield _Definition(name, file, _most_values(call))


def _most_values(call: ast.Call) -> float:
    given = {each.arg: getattr(each.value, "value", None) for each in call.keywords}
    if given.get("action") in _FLAGS:
        return 0
    count = given.get("nargs")
    if count in ("*", "+"):
        return float("inf")
    return count if isinstance(count, int) else 1
