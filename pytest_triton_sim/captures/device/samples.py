"""One launch as a device's table has it, and the Profile of several like it."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_triton_sim import chips
from pytest_triton_sim.model import CoreKind, Counters, Note, Profile, Spread, Timing


def designs(chip: chips.Chip | None) -> set[tuple[int, int]]:
    """The Cube cores and the clock of each listed chip, and of the one that the user named."""
    return {(each.cube_cores, each.mhz) for each in (*chips.CHIPS.values(), chip) if each}


@dataclass(frozen=True, slots=True)
class Sample:
    """One launch."""

    kernel: str
    #: The duration of the whole task.
    microseconds: float
    #: The kind of core of which each program takes one.
    lead: CoreKind
    #: The size of the grid.
    programs: int | None
    #: The time and the busy pipes of each kind of core.
    counters: dict[CoreKind, Counters] = field(default_factory=dict)
    #: The slowest core's cycles, where the table has each core.
    cycles: int | None = None
    #: The chip's clock, where the table shows it.
    mhz: float | None = None
    #: The numbers of Cube cores that the chip may have.
    cube_cores: tuple[int, ...] = ()
    #: The shapes and dtypes of its inputs, as the table writes them.
    shapes: str = ""
    dtypes: str = ""
    #: The folder of its tables.
    capture: str | None = None
    notes: tuple[Note, ...] = ()
    #: Whether it is one of CANN's own operators.
    is_native: bool = False

    @property
    def is_plausible(self) -> bool:
        """Whether its counters can be right. Real tables have cores that outlast their task."""
        return all(
            core.microseconds <= 1.5 * self.microseconds + 5
            and max(core.busy.values(), default=0) <= 1.5
            for core in self.counters.values()
        )


def profile_of(samples: Sequence[Sample], soc: str | None, pipes: Sample | None = None) -> Profile:
    """Makes a Profile from the medians of launches of one kernel at one shape.

    If the samples have only times, the counters and the capture are those of `pipes`.
    """
    chip = chips.find(soc or "")
    times = sorted(each.microseconds for each in samples)
    median = statistics.median(times)
    typical = min(samples, key=lambda each: abs(each.microseconds - median))
    mhz = typical.mhz or (chip.mhz if chip else None)
    slowest = [each.cycles for each in samples if each.cycles is not None and each.is_plausible]
    cycles = None
    if slowest:
        cycles = round(statistics.median(slowest))
    elif mhz:
        cycles = round(median * mhz)
    notes = [note for each in samples for note in each.notes][:1]
    sources = samples
    if pipes:
        typical, sources = pipes, [pipes]
        notes += [note for note in pipes.notes if note.kind != "slow-clock" and note not in notes]
    counted = [each for each in sources if each.counters and each.is_plausible]
    if corrupt := sum(not each.is_plausible for each in sources):
        notes.append(Note("corrupt-counters", {"count": corrupt, "runs": len(sources)}))
    elif not counted:
        notes.append(Note("no-counters"))
    if chip and typical.cube_cores and chip.cube_cores not in typical.cube_cores:
        notes.append(Note("other-chip", {"soc": str(soc)}))
    cube_cores = (chip.cube_cores,) if chip else typical.cube_cores
    kinds = dict.fromkeys(kind for each in counted for kind in each.counters)
    timing = Timing(
        median,
        _spread(times, median),
        cycles,
        {kind: _median(_of_kind(counted, kind), mhz) for kind in kinds},
        typical.lead,
        typical.programs,
        tuple(cores * (1 if typical.lead == "cube" else 2) for cores in cube_cores),
        typical.is_native,
    )
    return Profile("board", None, None, notes=tuple(notes), capture=typical.capture, timing=timing)


def _spread(times: Sequence[float], median: float) -> Spread:
    """Leaves out a tenth at each end, so that one disturbed launch excuses no regression."""
    low, high = times[len(times) // 10], times[-1 - len(times) // 10]
    percent = 100 * (high - low) / median if median else 0.0
    mean = round(statistics.fmean(times), 4)
    return Spread(len(times), round(low, 3), round(high, 3), round(percent, 2), mean)


def _of_kind(samples: Iterable[Sample], kind: CoreKind) -> list[Counters]:
    return [each.counters[kind] for each in samples if kind in each.counters]


def _median(cores: list[Counters], mhz: float | None) -> Counters:
    time = statistics.median(core.microseconds for core in cores)
    typical = min(cores, key=lambda core: abs(core.microseconds - time))
    busy = {
        pipe: min(1.0, statistics.median(core.busy.get(pipe, 0) for core in cores))
        for pipe in typical.busy
    }
    cycles = typical.cycles
    if cycles is None and mhz:
        cycles = round(time * mhz)
    return Counters(time, busy, cycles, typical.name, typical.peers)
