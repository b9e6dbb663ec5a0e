"""Finds from a core's trace when each of its pipes works."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pytest_triton_sim.captures.trace import Timeline
from pytest_triton_sim.diagnosis.tally import role
from pytest_triton_sim.system.activity import SLICES, covered, digits


class Busy(NamedTuple):
    #: The part of its core's time for which the pipe works.
    part: float
    #: A digit for each slice of that time, from 0 for idle to 9 for busy throughout.
    activity: str


def busy_pipes(timeline: Timeline, table: pd.DataFrame) -> dict[str, Busy]:
    """Finds how busy each pipe is. The core's `table` says which pipe an address belongs to.

    An instruction's event includes its time in the queue, so a pipe's waits are taken out.
    """
    work, waits = defaultdict[str, list[Any]](list), defaultdict[str, list[Any]](list)
    for address, instr, pipe in zip(table["addr"], table["instr"], table["pipe"], strict=True):
        if runs := timeline.runs.get(address):
            if role(instr) == "work":
                work[pipe].append(runs)
            elif instr.upper().startswith("WAIT"):
                waits[pipe].append(runs)
    span = timeline.end - timeline.start
    if span <= 0:
        return {}
    edges = np.linspace(timeline.start, timeline.end, SLICES + 1)
    found = {}
    for pipe, runs_of_work in work.items():
        slices = covered(runs_of_work + waits[pipe], edges) - covered(waits[pipe], edges)
        found[pipe] = Busy(
            float(np.clip(slices.sum() / span, 0, 1)), digits(slices * SLICES / span)
        )
    return found
