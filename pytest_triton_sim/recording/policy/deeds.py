"""Lists what one run of a `ModelNew` does with its tensors, in terms that hold at any size."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pytest_triton_sim.model import Action, Spot, Touched

#: The kinds of deed which say only that a launch may leave a part of a tensor untouched.
UNCOUNTED = ("uncounted", "uncounted-launch")


class Deed(NamedTuple):
    """Something that a run does, as the parts of a note."""

    kind: str
    #: The line of host code.
    file: str | None
    line: int | None
    #: torch's operator, or the kernel's parameter.
    name: str = ""
    #: `reads` or `writes`.
    verb: str = ""
    #: The kernel's statement, if it is about one.
    spot: Spot | None = None


def deeds_of(
    actions: Sequence[Action], count: Callable[[Action], Sequence[Touched] | None]
) -> Iterator[Deed]:
    """Yields the deeds of some steps. `count` is slow, and is called only as they are needed."""
    sizes: dict[int, int] = {}
    for use in (use for action in actions for use in action.uses):
        sizes[use.storage] = max(sizes.get(use.storage, 0), use.size)
    launches = []
    for action in actions:
        place = action.file, action.line
        if any(use.size < sizes[use.storage] for use in action.uses):
            yield Deed("only-listed-slices", *place)
        if action.kind != "launch":
            yield Deed("only-listed-runs", *place, action.name)
        elif (counts := count(action)) is None:
            yield Deed("uncounted-launch", *place)
        else:
            launches.append((action, counts))
            yield from _of_one_launch(action, counts)
    yield from _of_all_launches(launches)


def shown_by(deed: Deed) -> Iterator[Deed]:
    """What a listed run may do, now that a smaller one has done this and passed."""
    if deed.kind not in UNCOUNTED:
        yield deed
    if deed.kind == "only-listed-part":
        yield deed._replace(kind="uncounted")


def _of_one_launch(action: Action, counts: Sequence[Touched]) -> Iterator[Deed]:
    for each in counts:
        what = action.file, action.line, each.parameter, each.verb, each.spot
        if each.size is None:
            yield Deed("uncounted", *what)
        if each.is_partial:
            yield Deed("only-listed-part", *what)
        if each.repeats:
            yield Deed("only-listed-repeats", *what)


def _of_all_launches(launches: Sequence[tuple[Action, Sequence[Touched]]]) -> Iterator[Deed]:
    """Launches that each take a part of a storage may still leave some of it out."""
    touches = [
        (use.storage, each, (action.file, action.line))
        for action, counts in launches
        for use in action.uses
        for each in counts
        if each.parameter == use.parameter and each.spot is None
    ]
    in_all: Counter[tuple[int, str]] = Counter()
    by_place: Counter[object] = Counter()
    for storage, each, place in touches:
        size = each.storage_size if each.size is None else each.size
        in_all[storage, each.verb] += size
        by_place[storage, each.verb, place] += size
    for storage, each, place in touches:
        what = *place, each.parameter, each.verb
        if in_all[storage, each.verb] < each.storage_size:
            yield Deed("only-listed-part-in-all", *what)
        if by_place[storage, each.verb, place] < each.storage_size:
            yield Deed("only-listed-part-in-loop", *what)
        written = min(in_all[storage, "writes"], each.storage_size)
        if each.verb == "reads" and in_all[storage, "reads"] < written:
            yield Deed("only-listed-unread", *what)
