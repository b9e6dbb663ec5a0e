"""The parts that a section is made of. They hold plain text, which each format lays out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.model import Case, KernelResult
from pytest_triton_sim.reports import phrases
from pytest_triton_sim.reports.limits import LIMITS

Style = Literal["bold", "red", "green", "yellow"] | None
#: Kernels, the most urgent first, each with the name that the report shows.
NamedRows = Sequence[tuple[str, KernelResult]]


@dataclass(frozen=True)
class Detail:
    """A line under an entry."""

    text: str
    #: A line of the user's source, which follows the text.
    code: str = ""


@dataclass(frozen=True)
class Entry:
    #: Its first line, which is often a kernel's name.
    head: str
    details: tuple[Detail, ...] = ()
    #: The style of the head.
    style: Style = None
    #: Code to paste. Its lines are never wrapped or cut.
    listing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Section:
    title: str
    entries: tuple[Entry, ...]
    #: How many more entries there was no room for.
    left_out: int = 0
    #: Whether it stays in view where the others are folded away.
    headline: bool = False


def details(lines: Iterable[str]) -> tuple[Detail, ...]:
    return tuple(map(Detail, lines))


def list_names(names: Sequence[str], full: bool, limit: int = LIMITS.names) -> str:
    """Lists all the names if `full`, and else the first few."""
    return wording.some(names, None if full else limit)


def group(
    pairs: Iterable[tuple[str, tuple[str, ...]]], full: bool, style: Style = None
) -> Iterator[Entry]:
    """Makes entries from pairs of a name and its lines. Names with the same lines share one."""
    names_by_lines: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, lines in pairs:
        names_by_lines[lines].append(name)
    lines_by_names: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for lines, names in names_by_lines.items():
        lines_by_names[tuple(dict.fromkeys(names))] += lines
    for shared_by, text in lines_by_names.items():
        yield Entry(list_names(shared_by, full), details(text), style)


def case_name(name: str, row: KernelResult, case: Case) -> str:
    """A kernel's name with what tells a case from its others."""
    label = case_label(row, case)
    return f"{name} ({label})" if label else name


def case_label(row: KernelResult, case: Case) -> str:
    """A case's shape, with its driver if another case has that shape."""
    shape = wording.shape(case)
    about = []
    if case.shape or case.tensors:
        about.append(shape)
    if [wording.shape(each) for each in row.cases].count(shape) != 1:
        about.append(case.id)
    about += phrases.flags(case)
    return "; ".join(about)
