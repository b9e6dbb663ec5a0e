"""Lists the tiles that pass between Cube and Vector, and finds those that need not.

The two share no buffer, so each such tile goes through global memory, and is signalled. The final
IR says which do, and Triton's IR says where they go and what they are made of.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.compiler.ir.editor import Editor
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.estimator.costs import price
from pytest_triton_sim.estimator.edits import operands
from pytest_triton_sim.estimator.operations import Operation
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
    uses = [use for each in frequent for use in each.uses]
    plans: dict[Op, operands.Plan] = {}
    for product, position in uses:
        sides = [side for other, side in uses if other is product]
        if plan := operands.plan_for(kernel, product, position, also=sides):
            plans.setdefault(product, plan)
    editor = Editor(kernel.module)
    for plan in plans.values():
        operands.apply(plan, kernel, editor)
    if (trial := what_if.try_edit(editor)) is None:
        return None
    # A cast often only follows from a scale, which is then the thing to change.
    worst = min(frequent, key=lambda each: each.hand_off.avoidable != "scale").hand_off
    figures: Figures = {"kind": worst.avoidable, "size": worst.size}
    if len(frequent) > 1:
        figures["others"] = len(frequent) - 1
    widened = [
        p for p in plans.values() if kernel.type_of(p.product.operands[0]).element != p.element
    ]
    if widened and widened[0].element != "f32":
        figures["element"] = widened[0].element
    place, gain = (worst.file, worst.line), what_if.cycles / trial.cycles
    share = min(1, worst.cycles * worst.times * _programs_of_a_core(what_if) / what_if.cycles)
    return Finding(
        "cube-waits-for-vector", share, None, *place, (), "vector", figures=figures, gain=gain
    )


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
    uses: tuple[_Use, ...] = ()
    if hand_off.source == "cube":
        results = {op.results[0] for op in products if kernel.spot(op) == spot}
        targets = _first_users(kernel, results)
    else:
        uses = _nearest_uses(kernel, products, spot)
        targets = [product for product, _ in uses]
    if targets:
        file, line = kernel.launch.place_of(kernel.spot(targets[0]))
        hand_off = replace(hand_off, to_file=file, to_line=line)
    return Crossing(replace(hand_off, avoidable=_why_avoidable(kernel, uses)), uses)


def _first_users(kernel: Kernel, values: set[int]) -> list[Op]:
    """The operations that compute on some values, which loops and branches may pass on first."""
    passing = ("scf.", "cf.", "tt.dot")

    def is_passed(value: int) -> bool:
        return value not in kernel.makers or kernel.makers[value].name.startswith("scf.")

    users = (op for op in kernel.ops if not op.name.startswith(passing))
    return [op for op in users if values & kernel.feeding(op.operands, is_passed)]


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
