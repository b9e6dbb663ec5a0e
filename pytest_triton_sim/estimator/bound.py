"""The least time that a launch could take on its chip, however the kernel were written."""

from __future__ import annotations

from collections import Counter, defaultdict

from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.sites import tile_elements
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.model import Bound, Limit


def bound(walked: WalkedLaunch, costs: CostModel, cycles: int) -> Bound:
    """Returns the bound of a launch that is estimated at `cycles`.

    It is the time that the scarcest resource needs, plus the cost of launching. Each core that
    joins in adds to that cost, so a small launch is fastest on a few cores.
    """
    chip, filled, footprint = costs.chip, filled_parts(walked), _least_traffic(walked)
    peak: defaultdict[str, float] = defaultdict(float)
    for op, times in walked.totals.items():
        unmasked = filled.get(op.elements, 1) if op.pipe == "VECTOR" else 1
        peak[op.pipe] += times * unmasked * peak_cycles(op, costs)
    latency = costs.load_latency_cycles + costs.store_latency_cycles
    launch = costs.launch_cycles + costs.start_cycles + latency
    fetch = walked.argument_lines * costs.line_cycles
    limits: dict[Limit, float] = {
        "memory": sharing.memory_cycles(footprint, costs),
        "cube": peak["CUBE"] / chip.cube_cores,
        "vector": peak["VECTOR"] / chip.vector_cores,
        "launch": launch + fetch,
    }
    rate = costs.load_rate
    if "cube" in walked.grid.cores:  # The Cube core and its Vector cores all load at once.
        rate = chip.vectors_per_cube * costs.load_rate + costs.l1_rate
    one_core = max(max(limits["cube"], limits["vector"]) * walked.cores, footprint.read / rate)
    least = launch + min(
        max(fetch + limits["memory"], cores * fetch + one_core / cores)
        for cores in range(1, walked.cores + 1)
    )
    least = min(round(least), cycles)
    by = max(limits, key=lambda name: limits[name])
    return Bound(least, by, least / cycles, {name: round(each) for name, each in limits.items()})


def peak_cycles(op: Operation, costs: CostModel) -> float:
    """The cycles of an operation's arithmetic at its unit's peak rate."""
    if op.kind == "mmad":
        step = costs.mmad_fp32_step_cycles if op.element == "f32" else costs.mmad_step_cycles
        return step * op.elements * bits(op.element) / 16 / costs.architecture.cube_macs
    if op.pipe == "VECTOR":  # At best, a full repeat in each cycle.
        return op.elements * bits(op.element) / (8 * costs.architecture.repeat_bytes)
    return 0


def filled_parts(walked: WalkedLaunch) -> dict[int, float]:
    """Returns the part of a tile that masks leave, by the tile's number of elements.

    The same part of the arithmetic on tiles of that size is taken to be useful. If loads and stores
    are trimmed differently, the fuller counts. Sizes that no mask trims are left out.
    """
    moved: Counter[tuple[int, bool]] = Counter()
    whole: Counter[tuple[int, bool]] = Counter()
    calls: Counter[int] = Counter()
    for op, times in walked.totals.items():
        if op.kind == "call":  # A transfer of nothing is only a call.
            calls[op.site] += times
    counted = set()
    for op, times in walked.totals.items():
        if op.kind != "transfer" or "ub" not in op.route:
            continue
        tile, stores = walked.sites.tiles.get(op.site), op.writes_global
        elements = op.elements if tile is None else tile_elements(tile)
        moved[elements, stores] += op.elements * times
        if tile is None or op.site not in counted:
            whole[elements, stores] += elements * (calls[op.site] if tile else times)
            counted.add(op.site)
    parts: dict[int, float] = {}
    for (elements, stores), size in whole.items():
        parts[elements] = max(parts.get(elements, 0), moved[elements, stores] / max(size, 1))
    return {elements: part for elements, part in parts.items() if part < 1}


def _least_traffic(walked: WalkedLaunch) -> sharing.Traffic:
    """The traffic of the launch if it moved each byte once."""
    reloads = walked.addresses.reloads
    fresh = [
        (op, times * (1 - reloads[op.site].part) if op.site in reloads else times)
        for op, times in walked.totals.items()
    ]
    once = sharing.traffic(fresh, walked.localities, walked.traffic.line_bytes)
    return sharing.Traffic.of_bytes(once.read, once.written)
