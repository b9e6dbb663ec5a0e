"""The caveats on an estimate: guesses and extrapolation."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.estimator.values import Unknown
from pytest_triton_sim.estimator.walk.grid import WalkedGrid
from pytest_triton_sim.estimator.walk.machine import IrMachine
from pytest_triton_sim.model import Note

#: The line in the user's code of each site.
Places = dict[int, Place | None]


def is_reliable(machine: IrMachine, grid: WalkedGrid) -> bool:
    """Whether nothing was guessed but branches, and the samples stand for all the rest."""
    guesses = machine.guesses.items()
    harmless = all(what == "branch" and why is Unknown.VALUE for (_, what), why in guesses)
    return harmless and grid.representative and not machine.unread_loops


def note_walk(machine: IrMachine, places: Places) -> Iterator[Note]:
    for (op, what), why in machine.guesses.items():
        prefix = "unknown" if why is Unknown.VALUE else "unreliable"
        yield _note_at(places[op.index], f"{prefix}-{what}")
    for name, op in machine.unknown_ops.items():
        yield _note_at(places[op.index], "unknown-op", op=name)
    for op in machine.sampled_loops:
        uneven = op in machine.unread_loops
        yield _note_at(places[op.index], "sampled-uneven-loop" if uneven else "sampled-loop")


def note_grid(programs: WalkedGrid, blocks: WalkedGrid) -> Iterator[Note]:
    """Notes a sample of the programs, or else of the blocks that loop over them."""
    if not programs.exact:
        kind = "sampled-grid" if programs.representative else "sampled-uneven-grid"
        yield Note(kind, {"walked": programs.walked, "blocks": len(programs.class_of)})
    elif not blocks.exact:
        yield Note("sampled-cores", {"walked": blocks.walked, "cores": len(blocks.class_of)})


def _note_at(place: Place | None, kind: str, **figures: str) -> Note:
    return Note(kind, dict(figures), *(place or (None, None)))
