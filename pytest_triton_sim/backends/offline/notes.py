"""What an estimate has to say for itself: guesses, extrapolation, and how the grid fits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from pytest_triton_sim.backends.offline.failures import spell
from pytest_triton_sim.backends.offline.ir.locations import Place
from pytest_triton_sim.backends.offline.timing.trace import Event
from pytest_triton_sim.backends.offline.walk.blocks import Walked
from pytest_triton_sim.backends.offline.walk.machine import Guess, Machine
from pytest_triton_sim.backends.offline.walk.values import Unknown

_ASSUMED: dict[Guess, str] = {
    "loop bound": "one round was counted",
    "size": "the whole tile was counted",
    "branch": "the side with more work was counted",
}
_CAUSES = {
    Unknown.VALUE: "values that are not known offline",
    Unknown.UNRELIABLE: "a tensor that was made up, or that a skipped launch should have filled",
}
_MAY_DIFFER = "; the rest are steered by data too, and may take far longer"
#: From this many blocks per core, the cost of starting them is worth a word.
_MANY_BLOCKS_PER_CORE = 8
_ELEMENT_BYTES, _MANY_TRANSFERS = 8, 64


def is_reliable(machine: Machine, walked: Walked) -> bool:
    guesses = machine.guesses.items()
    harmless = all(what == "branch" and why is Unknown.VALUE for (_, what), why in guesses)
    return harmless and walked.representative and not machine.unread_loops


def on_walk(machine: Machine, places: dict[int, Place | None], unanswered: bool) -> list[str]:
    found = [
        f"{spell(places[op.index])}a {what} depends on {_CAUSES[why]}; {_ASSUMED[what]}"
        for (op, what), why in machine.guesses.items()
    ]
    found += [
        f"{spell(places[op.index])}{name} has no cost model; it was charged as a scalar pass"
        for name, op in machine.unknown_ops.items()
    ]
    found += [
        f"{spell(places[op.index])}this long loop was extrapolated from a spread of its rounds"
        + _MAY_DIFFER * (op in machine.unread_loops)
        for op in machine.sampled_loops
    ]
    if unanswered:
        found.append("a wait between Cube and Vector found no signal, and was not timed")
    return list(dict.fromkeys(found))


def on_transfers(blocks: Iterable[Counter[Event]], places: dict[int, Place | None]) -> list[str]:
    """The rules see these as transfers, but the cure is that of a scalar loop."""
    found = {
        places[event.site]: None
        for events in blocks
        for event, times in events.items()
        if event.pipe in ("MTE2", "MTE3")
        and 0 < event.amount <= _ELEMENT_BYTES
        and times >= _MANY_TRANSFERS
    }
    return [f"{spell(place)}a loop moves one element at a time here" for place in found]


def on_options(dropped: tuple[str, ...]) -> Iterator[str]:
    if dropped:
        yield (
            f"compiled without {', '.join(dropped)}, which triton-ascend 3.2.0 does not take for "
            "this chip: a real launch may refuse it, or use buffers differently"
        )


def on_grid(walked: Walked, blocks: int, cores: int, looped: bool) -> Iterator[str]:
    kind = walked.cores[0].title()
    if not walked.exact:
        sampled = f"extrapolated from {walked.walked} of {len(walked.variant_of)} blocks"
        yield sampled + _MAY_DIFFER * (not walked.representative)
    if blocks < cores:
        yield f"the grid keeps {blocks} of {cores} {kind} cores busy"
    elif blocks >= _MANY_BLOCKS_PER_CORE * cores and not looped:
        yield f"{blocks} blocks share {cores} {kind} cores; starting them is not counted"
