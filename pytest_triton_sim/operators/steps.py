"""Gives a kernel's launch and one of torch's operators the same form."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_triton_sim.estimator import torch_costs
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.launch.facts import KernelFacts
from pytest_triton_sim.model import Action, Profile, Use, Work

#: A kernel that reads its inputs more often than this takes each element for several results.
_MOST_ROUNDS = 1.5


class Form(enum.Enum):
    """How a step's results depend on its inputs, which decides what it can be fused with."""

    ELEMENTWISE = "each element depends on the same element of its inputs"
    COMBINING = "it reduces, scans, gathers or scatters"
    PRODUCT = "it is a kernel that multiplies matrices"
    CLOSED = "it cannot be edited, or its cost is not known"


_TORCH_FORMS = {
    **dict.fromkeys(("copy", "transpose", "cast", "fill", "arithmetic"), Form.ELEMENTWISE),
    **dict.fromkeys(("reduction", "normalization", "gather"), Form.COMBINING),
}


@dataclass(frozen=True)
class PricedStep:
    #: The name that reports show.
    name: str
    #: Each of its uses either reads or writes.
    action: Action
    cycles: int | None = None
    form: Form = Form.CLOSED
    #: The part of its cycles that any launch on as many cores would take.
    start: float = 0
    #: The least time that `memory`, `cube` and `vector` would each need, if that is known.
    limits: dict[str, float] | None = None
    #: The cycles for which its Vector cores compute.
    vector_cycles: float = 0
    #: The part of those in which they convert between types.
    converting_cycles: float = 0
    #: The bytes that it moves beyond each of its tensors once.
    repeated_bytes: int = 0
    #: Its multiply-adds and vector elements, if they are known.
    arithmetic: int | None = None
    has_atomics: bool = False
    #: The parameters of whose elements it may skip some, depending on the values that it loads.
    may_skip: frozenset[str] = frozenset()

    @property
    def is_kernel(self) -> bool:
        return self.action.kind == "launch"

    @property
    def reads(self) -> list[Use]:
        return [use for use in self.action.uses if use.reads]

    @property
    def writes(self) -> list[Use]:
        return [use for use in self.action.uses if use.writes]


def of_torch(action: Action, costs: CostModel) -> PricedStep:
    price = torch_costs.price(action, costs)
    if price is None:
        return PricedStep(action.name, action)
    return PricedStep(
        action.name,
        action,
        price.cycles,
        _TORCH_FORMS.get(action.kind, Form.CLOSED),
        price.start,
        price.limits,
        price.vector_cycles,
        arithmetic=torch_costs.arithmetic_of(action),
    )


def of_unmeasured_launch(name: str, action: Action) -> PricedStep:
    return PricedStep(name, action._replace(uses=tuple(_split(action, None, False))))


def of_launch(
    name: str, action: Action, cycles: int, profile: Profile, facts: KernelFacts
) -> PricedStep:
    work, bound = profile.work, profile.bound
    action = action._replace(uses=tuple(_split(action, work, facts.has_atomics)))
    read, written = torch_costs.moved_bytes(action.uses)
    limits, start, repeated = None, 0.0, 0
    if work:
        repeated = max(0, work.bytes_read + work.bytes_written - read - written)
        limits = {x: float(bound.limits[x] if bound else 0) for x in ("memory", "cube", "vector")}
        start = max(0, bound.cycles - max(limits.values())) if bound else cycles
    rows = profile.vector.rows if work and profile.vector else ()
    busy = profile.vector.busy if profile.vector and profile.vector.busy else {}
    return PricedStep(
        name,
        action,
        cycles,
        _form_of_launch(
            action, facts, has_repeats=repeated > (_MOST_ROUNDS - 1) * (read + written)
        ),
        start,
        limits,
        busy.get("VECTOR", 0),
        sum(row.cycles for row in rows if row.instr == "VCONV"),
        repeated,
        work.macs + work.vector_elements if work else None,
        facts.has_atomics,
        facts.written_by_values,
    )


def _form_of_launch(action: Action, facts: KernelFacts, has_repeats: bool) -> Form:
    if facts.multiplies:
        return Form.PRODUCT
    read = max((use.elements for use in action.uses if use.reads), default=0)
    written = max((use.elements for use in action.uses if use.writes), default=0)
    is_elementwise = facts.is_elementwise and written >= read and not has_repeats
    return Form.ELEMENTWISE if is_elementwise else Form.COMBINING


def _split(action: Action, work: Work | None, has_atomics: bool) -> Iterator[Use]:
    """Yields a launch's reads and writes. An estimate knows how much of each tensor they take."""
    for use in action.uses:
        read = written = use.size
        if footprint := work and work.footprints.get(use.parameter):
            read, written = min(read, footprint.read), min(written, footprint.written)
        if has_atomics and use.writes:  # An atomic needs what was there, though it moves nothing.
            read = max(read, written)
        if use.reads and read:
            yield use._replace(size=read, writes=False)
        if use.writes and written:
            yield use._replace(size=written, reads=False)
