"""Describes a driver's launches, so that the runner needs to know nothing of recording."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_triton_sim.backends.protocol import Application
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Case, Note


@dataclass(frozen=True)
class StoredLaunch:
    """A launch that a driver made `count` times. `files` hold it under each autotune config.

    `same_signature` counts those with other values too. `rerun` gives the command that makes it
    again, under the config of one of its files. One that `has_own_case` is summed here, and shown
    there. A `guess` that host code had read may have decided it.
    """

    files: Sequence[Path]
    elements: int
    rerun: Callable[[Launch], Application] | None
    count: int = 1
    same_signature: int = 1
    guess: Note | None = None
    has_own_case: bool = False
    notes: Sequence[Note] = ()


@dataclass(frozen=True)
class LaunchSource:
    """One driver's distinct `launches` of one kernel: the case's own, then the rest by size.

    `blank` is the case before it is measured; without launches, its status says why. `total` counts
    all that the driver made, and `gap` says why these do not add up to that. It `needs_total` if a
    budget or a baseline holds for them all. `earlier` are the baseline's cases whose autotune
    configs go first, and `made_up` names the inputs with invented values. `smaller` gives what to
    try after a timeout, or if the case `may_give_way` because it is beyond the tools.
    """

    blank: Case
    launches: Sequence[StoredLaunch]
    total: int = 1
    gap: str = ""
    needs_total: bool = False
    timeout: float | None = None
    earlier: Sequence[Case] = ()
    note: Note | None = None
    made_up: Sequence[str] = ()
    smaller: Callable[[], LaunchSource | None] = field(default=lambda: None)
    may_give_way: bool = False
