"""The optimization points of Huawei's `triton-latency-optimizer` that the rules refer to.

Its 33-point index renumbered three of them, so each carries its title and both numbers.
"""

from __future__ import annotations

from pytest_triton_sim.model import Point


def _point(id: str, title: str, in_25: int, in_33: int) -> Point:
    return Point(id, title, {"25": in_25, "33": in_33})


TILE = _point("tile-contiguous-axis", "Tile along the contiguous axis", 2, 2)
FIT_GRID = _point("fit-grid", "Fit the grid to the cores", 3, 3)
VECTORIZE = _point("scalar-to-vector", "Scalar to vector", 5, 5)
AVOID_SCALAR = _point("avoid-scalar-lowering", "Avoid scalar lowering", 6, 6)
MERGE_PASSES = _point("merge-passes", "Merge or remove passes", 7, 7)
HOIST = _point("hoist-invariants", "Hoist loop invariants", 10, 10)
DROP_BOUNDARY = _point("drop-boundary-operations", "Drop redundant boundary operations", 17, 16)
DECOUPLE_STAGES = _point("decouple-cube-mte3", "Decouple Cube and MTE3 stages", 19, 18)
WORKSPACE = _point("decouple-through-workspace", "Decouple through a workspace", 21, 20)


def cite(point: Point) -> str:
    numbers = ", ".join(f"{number} of {size}" for size, number in point.numbers.items())
    return f"{point.title} (point {numbers})"
