"""Lists the tiles that pass between Cube and Vector, and finds those that need not.

The two share no buffer, so each such tile goes through global memory, and is signalled. The final
IR says which do, and Triton's IR says where they go and what they are made of.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.compiler.ir.editor import Editor
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.diagnosis.rules import LEAST_GAIN
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.settings import changes, does_the_same_work
from pytest_triton_sim.estimator.causes.what_if import Trial, WhatIf
from pytest_triton_sim.estimator.costs import price
from pytest_triton_sim.estimator.edits import operands
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.launch.knobs import resized
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Avoidable, CoreKind, Figures, Finding, HandOff, Spot

#: The routes of a hand-off on Cube and on Vector, by the core that it comes from.
_ROUTES: dict[CoreKind, tuple[str, str]] = {
    "vector": ("gm_to_l1", "ub_to_gm"),
    "cube": ("l0c_to_gm", "gm_to_ub"),
}
#: These take no work on Vector, so a hand-off is not theirs.
_NO_WORK = ("tt.trans", "arith.constant")
#: A product, and the position of one of its operands.
_Use = tuple[Op, int]


@dataclass(frozen=True)
class Crossing:
    hand_off: HandOff
    #: The operands of products that it is, if it goes to Cube.
    uses: tuple[_Use, ...] = ()


def find_crossings(what_if: WhatIf) -> list[Crossing]:
    """The hand-offs of the typical block, from the one that takes most of its time."""
    crossings = [_with_target(each, what_if.walked.source) for each in _hand_offs(what_if)]
    return sorted(crossings, key=lambda each: -each.hand_off.cycles * each.hand_off.times)


def avoidable_hand_off(what_if: WhatIf) -> Finding | None:
    """What if operands went to Cube as they were loaded? The edit is compiled."""
    kernel, crossings = what_if.walked.source, find_crossings(what_if)
    most = max((each.hand_off.times for each in crossings), default=0)
    frequent = [
        each
        for each in crossings
        if each.hand_off.avoidable and each.hand_off.times >= LIMITS.frequent_share * most
    ]
    if kernel is None or not frequent:
        return None
    uses = {(kernel.spot(product), side) for each in frequent for product, side in each.uses}
    if (trial := _try(what_if, uses)) is None:
        return None
    # A cast often only follows from a scale, which is then the thing to change.
    worst = min(frequent, key=lambda each: each.hand_off.avoidable != "scale").hand_off
    figures: Figures = {"kind": worst.avoidable, "size": worst.size}
    if others := {each.hand_off.line for each in frequent} - {worst.line}:
        figures["others"] = len(others)
    if trial.walked.launch != what_if.walked.launch:
        figures |= changes(what_if.walked.launch, trial.walked.launch)
    for plan in _plans(kernel, uses):
        if bits(plan.element) < kernel.type_of(plan.product.operands[0]).bits:
            figures["element"] = plan.element
    share = worst.cycles * worst.times * _programs_of_a_core(what_if) / what_if.cycles
    found = Finding("cube-waits-for-vector", min(1, share), None, worst.file, worst.line)
    return replace(found, core="vector", figures=figures, gain=what_if.cycles / trial.cycles)


def _try(what_if: WhatIf, uses: set[tuple[Spot, int]]) -> Trial | None:
    """Compiles the edit. It moves work to the product's tile, which may then have to be smaller."""

    def edit(kernel: Kernel, editor: Editor) -> None:
        for plan in _plans(kernel, uses):
            operands.apply(plan, kernel, editor)

    def wins(trial: Trial | None) -> bool:
        is_same = trial is not None and does_the_same_work(trial.walked, what_if.walked)
        return trial is not None and is_same and trial.cycles * LEAST_GAIN <= what_if.cycles

    launch = what_if.walked.launch
    sizes = [size for size in tile_sizes(launch) if size.steps and size.value >= LIMITS.full_side]
    largest = sorted(sizes, key=lambda size: -size.value)[:1]
    smaller = [resized(launch, {size.name: size.value // 2}) for size in largest]
    return next(filter(wins, (what_if.try_edit(edit, each) for each in (launch, *smaller))), None)


def _plans(kernel: Kernel, uses: set[tuple[Spot, int]]) -> Iterator[operands.Plan]:
    """A plan for each product of which `uses` names an operand, by its statement and its side."""
    for product in (op for op in kernel.ops if op.name == "tt.dot"):
        sides = [side for side in (0, 1) if (kernel.spot(product), side) in uses]
        plans = (operands.plan_for(kernel, product, side, also=sides) for side in sides)
        yield from itertools.islice(filter(None, plans), 1)


def _hand_offs(what_if: WhatIf) -> Iterator[HandOff]:
    """Both ends of a hand-off have the line of the value, and neither has one of the storages."""
    walked, costs = what_if.walked, what_if.costs
    cube, *vectors = walked.counts[what_if.typical]
    if not vectors:
        return
    moves: defaultdict[tuple[Place, str], Counter[Operation]] = defaultdict(Counter)
    for op, times in (cube + vectors[0]).items():
        if op.kind == "transfer" and op.storage is None:
            moves[walked.sites.plain[op.site], op.route][op] = times
    found = []
    for place in sorted({place for place, _ in moves}):
        for source, routes in _ROUTES.items():
            on_cube, on_vector = (moves[place, route] for route in routes)
            if on_vector:
                counted = on_cube or on_vector
                cycles = sum(sum(price(costs, op)) * n for op, n in (on_cube + on_vector).items())
                size = max(op.size for op in counted)
                found.append((place, source, size, counted.total(), cycles))
    # Each is signalled, and the wait for the chip's relay is shared out evenly.
    crossings = sum(times for *_, times, _ in found) * _programs_of_a_core(what_if)
    relay = what_if.time.queueing["signals"] * what_if.programs / max(crossings, 1)
    for place, source, size, times, cycles in found:
        each = round(cycles / times + costs.store_latency_cycles + relay)
        yield HandOff(source, *place, size, each, max(1, round(times / what_if.programs)))


def _programs_of_a_core(what_if: WhatIf) -> float:
    return what_if.walked.work.blocks / what_if.used_cores


def _with_target(hand_off: HandOff, kernel: Kernel | None) -> Crossing:
    spot = kernel.launch.spot(hand_off.file, hand_off.line) if kernel else None
    if kernel is None or spot is None:
        return Crossing(hand_off)
    products = [op for op in kernel.ops if op.name == "tt.dot"]
    if hand_off.source == "cube":
        return Crossing(_between(hand_off, kernel, _product_and_user(kernel, products, spot)))
    uses = _nearest_uses(kernel, products, spot)
    hand_off = replace(hand_off, avoidable=_why_avoidable(kernel, uses))
    ends = (spot, kernel.spot(uses[0][0])) if uses else None
    return Crossing(_between(hand_off, kernel, ends), uses)


def _between(hand_off: HandOff, kernel: Kernel, ends: tuple[Spot, Spot] | None) -> HandOff:
    if ends is None:
        return hand_off
    (file, line), (to_file, to_line) = map(kernel.launch.place_of, ends)
    return replace(hand_off, file=file, line=line, to_file=to_file, to_line=to_line)


def _product_and_user(kernel: Kernel, products: list[Op], spot: Spot) -> tuple[Spot, Spot] | None:
    """The statements of a product and of what computes on it, given either.

    A sum of products leaves Cube only after its loop, and then has the line of its user.
    """

    def is_passed_on(value: int) -> bool:
        return value not in kernel.makers or kernel.makers[value].name.startswith("scf.")

    results = {op.results[0]: kernel.spot(op) for op in products}
    pairs = [
        (results[value], kernel.spot(op))
        for op in kernel.ops
        if not op.name.startswith(("scf.", "cf.", "tt.dot"))
        for value in sorted(results.keys() & kernel.feeding(op.operands, is_passed_on))
    ]
    return next((pair for end in (0, 1) for pair in pairs if pair[end] == spot), None)


def _nearest_uses(kernel: Kernel, products: list[Op], spot: Spot) -> tuple[_Use, ...]:
    """The operands of products that are the fewest operations away from a statement's value."""
    frontiers = {(op, side): {op.operands[side]} for op in products for side in (0, 1, 2)}
    for _ in range(LIMITS.operations_to_a_product):
        makers = {
            use: [kernel.makers[value] for value in values if value in kernel.makers]
            for use, values in frontiers.items()
        }
        found = [
            use
            for use, ops in makers.items()
            if any(kernel.spot(op) == spot and op.name not in _NO_WORK for op in ops)
        ]
        if found:
            return tuple(use for use in found if use[1] < 2) or tuple(found)
        frontiers = {
            use: {value for op in ops if op.name != "tt.dot" for value in op.operands}
            for use, ops in makers.items()
        }
    return ()


def _why_avoidable(kernel: Kernel, uses: tuple[_Use, ...]) -> Avoidable:
    """What keeps a tile from going straight to Cube, if that can be done without."""
    loaded = []
    for product, side in uses:
        plan = operands.plan_for(kernel, product, side) if side < 2 else None
        loaded.append(plan.operands[side] if plan else None)
    if not any(loaded):
        return ""
    return "scale" if any(each and each.scales for each in loaded) else "cast"
