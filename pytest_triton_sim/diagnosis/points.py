"""The optimization points of Huawei's `triton-latency-optimizer` that the rules refer to.

Its 33-point index renumbered some of the earlier 25, so each carries its title and both numbers.
"""

from __future__ import annotations

from pytest_triton_sim.model import Point


def _point(id: str, title: str, in_25: int | None, in_33: int) -> Point:
    return Point(id, title, ({"25": in_25} if in_25 else {}) | {"33": in_33})


TILE = _point("tile-contiguous-axis", "Tile along the contiguous axis", 2, 2)
FIT_GRID = _point("fit-grid", "Fit the grid to the cores", 3, 3)
SCATTERED = _point("scattered-memory-access", "Scattered memory access", 4, 4)
VECTORIZE = _point("scalar-to-vector", "Scalar to vector", 5, 5)
AVOID_SCALAR = _point("avoid-scalar-lowering", "Avoid scalar lowering", 6, 6)
MERGE_PASSES = _point("merge-passes", "Merge or remove passes", 7, 7)
LIBDEVICE = _point("use-libdevice", "Use libdevice", 9, 9)
HOIST = _point("hoist-invariants", "Hoist loop invariants", 10, 10)
GRID_SHAPE = _point("grid-shape", "Grid shape and path specialization", 12, 12)
AGGREGATE = _point("aggregate-copies", "Aggregate contiguous copies", 16, 15)
DROP_BOUNDARY = _point("drop-boundary-operations", "Drop redundant boundary operations", 17, 16)
DECOUPLE_STAGES = _point("decouple-cube-mte3", "Decouple Cube and MTE3 stages", 19, 18)
WORKSPACE = _point("decouple-through-workspace", "Decouple through a workspace", 21, 20)
MERGE_TILES = _point("merge-tiles", "Merge tiles in latency-bound loops", 22, 21)
GATHER = _point("gather-on-device", "Gather into contiguous memory on device", None, 22)
PREINITIALIZE = _point("pre-initialize-outputs", "Pre-initialize outputs", None, 24)

#: For each rule, what to try first and what then.
OF_RULE = {
    "ub-overflow": (TILE,),
    "grid-too-large": (FIT_GRID,),
    "idle-cores": (FIT_GRID, GRID_SHAPE),
    "imbalance": (FIT_GRID, GRID_SHAPE),
    "program-overhead": (FIT_GRID, GRID_SHAPE),
    "small-transfers": (MERGE_TILES, AGGREGATE, TILE),
    "scattered-access": (SCATTERED, GATHER),
    "masked-work": (TILE, DROP_BOUNDARY),
    "repeated-loads": (HOIST, MERGE_PASSES),
    "vector-bound": (HOIST, LIBDEVICE),
    "cube-waits-for-vector": (DECOUPLE_STAGES, WORKSPACE),
    "scalar-lowering": (AVOID_SCALAR, VECTORIZE, DROP_BOUNDARY),
    "fusable": (MERGE_PASSES,),
    "torch-work": (MERGE_PASSES, GATHER, PREINITIALIZE),
    "memory-bound": (TILE, WORKSPACE),
}


def cite(point: Point) -> str:
    """The point by its number in the latest index that has it."""
    number = [*point.numbers.values()][-1:]
    return f"point {number[0]}: {point.title}" if number else point.title
