"""What one run of a driver did: how often it made each launch, and its calls of operators."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from pytest_triton_sim.model import OperatorCall


@dataclass(frozen=True)
class Trace:
    #: How often the kernel at each place was launched, within an operator or not.
    launches: dict[str, int] = field(default_factory=dict)
    #: How many launches each one in `StepRun.recorded` stands for.
    repeats: tuple[int, ...] = ()
    #: The distinct calls of operators, each with its steps in order.
    calls: tuple[OperatorCall, ...] = ()
    #: The name, file and line of each function of the project's that acts as a test's helper.
    helpers: tuple[tuple[str, str, int], ...] = ()


class LaunchCounter:
    """Counts a running driver's launches."""

    def __init__(self) -> None:
        #: How often the kernel at each place has been launched so far.
        self.launches: Counter[str] = Counter()
        self._repeats: Counter[int] = Counter()

    def add(self, place: str, recorded: int | None = None) -> None:
        """Counts a launch. `recorded` is the index of the stored launch that stands for it."""
        self.launches[place] += 1
        if recorded is not None:
            self._repeats[recorded] += 1

    def trace(self) -> Trace:
        # Copies, since a thread that the driver has left behind may still launch.
        repeats = self._repeats.copy()
        in_order = tuple(repeats[index] for index in range(max(repeats, default=-1) + 1))
        return Trace(dict(self.launches), in_order)
