"""What an estimate has to say for itself: guesses, extrapolation, and how the grid fits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.estimator.trace import Event
from pytest_triton_sim.estimator.walk.blocks import Walked
from pytest_triton_sim.estimator.walk.machine import Machine
from pytest_triton_sim.estimator.walk.values import Unknown
from pytest_triton_sim.model import Note

#: From this many blocks per core, the cost of starting them is worth a word.
_MANY_BLOCKS_PER_CORE = 8
_ELEMENT_BYTES, _MANY_TRANSFERS = 8, 64


def is_reliable(machine: Machine, walked: Walked) -> bool:
    guesses = machine.guesses.items()
    harmless = all(what == "branch" and why is Unknown.VALUE for (_, what), why in guesses)
    return harmless and walked.representative and not machine.unread_loops


def on_walk(machine: Machine, places: dict[int, Place | None], unanswered: bool) -> Iterator[Note]:
    for (op, what), why in machine.guesses.items():
        cause = "unknown" if why is Unknown.VALUE else "unreliable"
        yield _at(places[op.index], f"{cause}-{what.replace(' ', '-')}")
    for name, op in machine.unknown_ops.items():
        yield _at(places[op.index], "unknown-op", op=name)
    for op in machine.sampled_loops:
        uneven = op in machine.unread_loops
        yield _at(places[op.index], "sampled-uneven-loop" if uneven else "sampled-loop")
    if unanswered:
        yield Note("wait-without-signal")


def on_transfers(blocks: Iterable[Counter[Event]], places: dict[int, Place | None]) -> list[Note]:
    """The rules see these as transfers, but the cure is that of a scalar loop."""
    found = {
        places[event.site]: None
        for events in blocks
        for event, times in events.items()
        if event.pipe in ("MTE2", "MTE3")
        and 0 < event.amount <= _ELEMENT_BYTES
        and times >= _MANY_TRANSFERS
    }
    return [_at(place, "element-transfers") for place in found]


def on_grid(walked: Walked, blocks: int, cores: int, looped: bool) -> Iterator[Note]:
    if not walked.exact:
        kind = "sampled-grid" if walked.representative else "sampled-uneven-grid"
        yield Note(kind, {"walked": walked.walked, "blocks": len(walked.variant_of)})
    if blocks < cores or (blocks >= _MANY_BLOCKS_PER_CORE * cores and not looped):
        kind = "few-blocks" if blocks < cores else "many-blocks"
        yield Note(kind, {"blocks": blocks, "cores": cores, "core": walked.cores[0].title()})


def _at(place: Place | None, kind: str, **figures: str) -> Note:
    return Note(kind, dict(figures), *(place or (None, None)))
