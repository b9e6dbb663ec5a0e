"""Groups the steps that could be one kernel, and estimates what that kernel would take.

A group has at most one step that is not elementwise, which is its *anchor*. The others become its
prologue or its epilogue. Two anchors never fuse, as the second may need all of the first's result.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from pytest_triton_sim.estimator import torch_costs
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.operators.dataflow import Dataflow, Value
from pytest_triton_sim.operators.steps import Form, PricedStep

#: No kernel would be written that did more steps than this, and trying each takes time.
_MOST_STEPS = 32
#: The kinds of torch's steps that only put values elsewhere.
_MOVES = ("copy", "transpose", "fill")


@dataclass(frozen=True)
class Group:
    #: The numbers of its steps, in order.
    steps: tuple[int, ...]
    #: The cycles that one kernel in their place would save.
    saving: float


def find_groups(
    flow: Dataflow,
    costs: CostModel,
    may_link: Callable[[Value, int], bool],
    most_kernels: int = _MOST_STEPS,
) -> list[Group]:
    """Joins steps along the values that `may_link` their writer to a later step."""
    of_step = {number: Group((number,), 0) for number in range(len(flow.steps))}
    links = [link for link in _links(flow) if may_link(*link) and not link[0].shows_through]
    for value, later in sorted(links, key=lambda link: _urgency(flow, *link)):
        one, other = of_step[value.writer], of_step[later]
        joined = tuple(sorted({*one.steps, *other.steps}))
        kernels = sum(flow.steps[number].is_kernel for number in joined)
        if one is other or kernels > most_kernels or not _can_be_one(flow, joined):
            continue
        apart = sum(flow.steps[number].cycles or 0 for number in joined)
        group = Group(joined, apart - _fused_cycles(flow, joined, costs))
        if group.saving > one.saving + other.saving:
            of_step |= dict.fromkeys(joined, group)
    return [group for group in dict.fromkeys(of_step.values()) if group.saving]


def host_of(flow: Dataflow, numbers: Collection[int]) -> PricedStep | None:
    """The kernel that would do a group's work: its anchor, or else its dearest."""
    kernels = [flow.steps[number] for number in numbers if flow.steps[number].is_kernel]
    return max(kernels, key=lambda x: (x.form is not Form.ELEMENTWISE, x.cycles), default=None)


def _links(flow: Dataflow) -> Iterator[tuple[Value, int]]:
    """Yields each value with each later step that could do without its trip through memory."""
    for number, reads in enumerate(flow.reads):
        for _, sources in reads:
            for value in sources:
                # Pieces from several kernels meet only in memory.
                is_torchs = not (
                    flow.steps[number].is_kernel and flow.steps[value.writer].is_kernel
                )
                if (len(sources) == 1 or is_torchs) and not _is_accumulated(flow, value, number):
                    yield value, number
    for values in flow.writes:
        for value in values:
            is_fill = flow.steps[value.writer].action.kind == "fill"
            if is_fill and value.overwriter is not None and not value.readers:
                yield value, value.overwriter


def _is_accumulated(flow: Dataflow, value: Value, reader: int) -> bool:
    """Whether a tensor collects sums, so that it must be in memory before and after them."""

    def updates(step: PricedStep) -> bool:
        return all(any(x.overlaps(value.use) for x in uses) for uses in (step.reads, step.writes))

    writer, later = flow.steps[value.writer], flow.steps[reader]
    is_cleared_for_it = writer.action.kind == "fill" and later.form is not Form.ELEMENTWISE
    return (writer.has_atomics and updates(writer)) or (
        (later.has_atomics or is_cleared_for_it) and updates(later)
    )


def _urgency(flow: Dataflow, value: Value, later: int) -> tuple[bool, bool, int]:
    """Elementwise steps join first. They then go to a reduction rather than to a product."""
    forms = {flow.steps[value.writer].form, flow.steps[later].form}
    return forms != {Form.ELEMENTWISE}, Form.PRODUCT in forms, -value.use.size


def _can_be_one(flow: Dataflow, numbers: tuple[int, ...]) -> bool:
    steps = [flow.steps[number] for number in numbers]
    anchors = [number for number in numbers if flow.steps[number].form is not Form.ELEMENTWISE]
    if len(steps) > _MOST_STEPS or len(anchors) > 1 or flow.has_step_between(numbers):
        return False
    if len({step.action.is_backward for step in steps}) > 1:
        return False
    if not anchors:
        return True
    anchor = flow.steps[anchors[0]]
    following = _following(flow, numbers, anchors[0])
    prologue = [flow.steps[n] for n in numbers if n not in following]
    epilogue = [flow.steps[n] for n in following if n != anchors[0]]
    if anchor.form is Form.CLOSED or any(_spreads(anchor, step) for step in epilogue):
        return False
    return anchor.form is not Form.PRODUCT or _suits_product(anchor, prologue, epilogue)


def _following(flow: Dataflow, numbers: tuple[int, ...], first: int) -> set[int]:
    """A step, and those of its group that need its results."""
    found = {first}
    for number in numbers:
        if any(value.writer in found for read in flow.reads[number] for value in read.sources):
            found.add(number)
    return found


def _spreads(anchor: PricedStep, later: PricedStep) -> bool:
    """Whether a step takes each of an anchor's results for many elements, as after a sum."""
    results = max((use.elements for use in anchor.writes), default=0)
    is_larger = any(use.elements > results for use in later.action.uses)
    return is_larger and later.action.kind not in _MOVES


def _suits_product(
    product: PricedStep, prologue: list[PricedStep], epilogue: list[PricedStep]
) -> bool:
    """Whether a product can take on some steps without one more hand-off to or from Vector.

    Cube and Vector share no buffer. What goes from one to the other passes through memory, and
    both must be started and kept in step. That costs as much as the launch that it would save.
    """

    def is_widening(step: PricedStep) -> bool:
        return step.action.kind == "cast" and step.reads[0].itemsize <= step.writes[0].itemsize

    is_loadable = all(step.action.kind in _MOVES or is_widening(step) for step in prologue)
    is_storable = all(step.action.kind in (*_MOVES, "cast") for step in epilogue)
    return is_loadable and (is_storable or product.vector_cycles > 0)


def _fused_cycles(flow: Dataflow, numbers: tuple[int, ...], costs: CostModel) -> float:
    """One kernel moves what enters and leaves the group, and does all its arithmetic."""
    steps = [flow.steps[number] for number in numbers]
    read, written = torch_costs.moved_bytes(flow.crossing(numbers))
    again = sum(step.repeated_bytes for step in steps)
    memory = torch_costs.memory_cycles(read, written, costs, again)
    vector = sum(_vector_cycles(flow, number, numbers) for number in numbers)
    host = host_of(flow, numbers)
    if host and host.form is Form.PRODUCT:  # Cube waits for whatever is added.
        more_memory = max(0, memory - _memory_cycles(host, costs))
        return (host.cycles or 0) + vector - host.vector_cycles + more_memory
    rest = (_unexplained(x, costs) if x.is_kernel else x.start for x in steps)
    return _overlapped(memory, vector, costs) + max(rest)


def _vector_cycles(flow: Dataflow, number: int, group: tuple[int, ...]) -> float:
    """A step's arithmetic, without converting the values that it would no longer load or store."""
    step = flow.steps[number]
    inside = [each.use for each in flow.writes[number] if flow.stays_in(each, group)]
    inside += (
        use for use, sources in flow.reads[number] if any(x.writer in group for x in sources)
    )
    narrow = sum(use.size for use in step.action.uses if use.itemsize < 4)
    spared = sum(use.size for use in inside if use.itemsize < 4) / (narrow or 1)
    return step.vector_cycles - min(step.converting_cycles, step.vector_cycles) * spared


def _unexplained(step: PricedStep, costs: CostModel) -> float:
    """The cycles in which a kernel starts, waits or runs scalar code."""
    busy = _overlapped(_memory_cycles(step, costs), step.vector_cycles, costs)
    return max((step.cycles or 0) - busy, 0)


def _memory_cycles(step: PricedStep, costs: CostModel) -> float:
    read, written = torch_costs.moved_bytes(step.action.uses)
    return torch_costs.memory_cycles(read, written, costs, step.repeated_bytes)


def _overlapped(memory: float, vector: float, costs: CostModel) -> float:
    """The time of transfers and arithmetic that run side by side, as the estimator has it."""
    return float((memory**costs.sharpness + vector**costs.sharpness) ** (1 / costs.sharpness))
