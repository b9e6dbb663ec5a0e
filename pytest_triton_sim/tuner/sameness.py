"""The verdict on whether two schedules do the same job."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.model import SameJob


@dataclass(frozen=True)
class Sameness:
    is_same: bool
    #: How much of them was compared, if they are.
    extent: SameJob = "whole"
    #: The difference, or why it cannot be shown that there is none.
    why: str = ""


class NotShown(Exception):
    """The values of two schedules cannot be compared. Its message says why."""
