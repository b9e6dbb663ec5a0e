"""Prices one of torch's operators, as CANN would run it, from its bytes and its arithmetic.

[fit] marks a figure that was fitted to published tables of CANN's own operators, by
`tests/benchmarks/torch_steps.py`. `docs/operators.md` credits them, and gives the error.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.model import Action, ActionKind, Use


class KindCost(NamedTuple):
    #: [fit] How many times longer it takes than L2 needs to serve its bytes. The kinds that stream
    #: are left at 1: their excess in the tables is a cold cache, which no kernel is charged for.
    slowdown: float
    #: The vector instructions that it applies to each element of its largest tensor.
    passes: int


def _kinds() -> dict[ActionKind, KindCost]:
    return {
        "copy": KindCost(1, 0),
        "transpose": KindCost(12, 0),
        "cast": KindCost(1, 1),
        "fill": KindCost(1, 0),
        "random": KindCost(1, 0),
        "arithmetic": KindCost(1, 1),
        "reduction": KindCost(6, 1),
        "normalization": KindCost(6, 5),
        "gather": KindCost(8, 0),
        "product": KindCost(1, 0),
    }


#: The vector instructions that the offline compiler makes of some functions, where that is several.
_PASSES_IN_A_KERNEL = {
    **dict.fromkeys(("div", "reciprocal", "where", "masked_fill"), 3),
    **dict.fromkeys(("rsqrt", "relu", "maximum", "minimum", "clamp", "clamp_min"), 4),
    **dict.fromkeys(("sigmoid", "silu", "tanh", "softplus", "elu", "sinh", "cosh"), 7),
    **dict.fromkeys(("erf", "erfc", "gelu", "gelu_backward", "sin", "cos"), 32),
    **dict.fromkeys(("tan", "atan", "atan2", "asin", "acos", "erfinv", "lgamma"), 90),
}
#: As many again for what it makes a scalar loop of: arithmetic in int64, and integer remainders.
_SCALAR_PASSES = 650


@dataclass(frozen=True)
class TorchCosts:
    """What torch's operators cost, beyond what the chip's own limits set."""

    kinds: Mapping[ActionKind, KindCost] = field(default_factory=_kinds)
    #: [fit] Paid once for each operator.
    launch_cycles: float = 2500
    #: [fit] Paid for each core that it starts, and the bytes that are worth one more core.
    core_cycles: float = 110
    bytes_per_core: int = 4096
    #: [fit] The part of Cube's peak rate that a product reaches.
    cube_share: float = 0.75
    #: Random numbers come from a unit of their own: 3,174 us for 2**25 of them, on a 910B3.
    random_cycles: float = 0.17
    #: Any of torch's own operators is taken to cost one launch, if it moves no more than this.
    tiny_bytes: int = 4096


class TorchPrice(NamedTuple):
    cycles: int
    #: The part of that which is spent on starting.
    start: float
    #: The least time that `memory`, `cube` and `vector` would each need.
    limits: dict[str, float]
    #: The cycles that a Triton kernel's Vector cores would take over its arithmetic.
    vector_cycles: float


def price(action: Action, costs: CostModel, own: TorchCosts | None = None) -> TorchPrice | None:
    """The price of a step of torch's, or None if there is no model of it."""
    own, chip = own or TorchCosts(), costs.chip
    read, written = moved_bytes(action.uses)
    kind = own.kinds.get(action.kind)
    # A library's operator has a dot in its name, and may do anything.
    if kind is None and "." not in action.name and read + written <= own.tiny_bytes:
        kind = KindCost(1, 0)
    if kind is None or chip.architecture is None:
        return None
    elements = max((use.elements for use in action.uses), default=0)
    widest = max((use.itemsize for use in action.uses), default=1)
    repeats = kind.passes * elements / chip.architecture.repeat_bytes / chip.vector_cores
    limits = {
        "memory": memory_cycles(read, written, costs),
        "cube": _cube_cycles(action, costs),
        "vector": 0 if action.kind == "cast" else repeats * widest,
    }
    # CANN and most kernels compute in float32, where an instruction takes two cycles a repeat.
    vector_cycles = repeats * max(widest, 4) * (1 if action.kind == "cast" else 2)
    cores = min(chip.vector_cores, 1 + (read + written) // own.bytes_per_core)
    start = own.launch_cycles + cores * own.core_cycles
    work = max(
        limits["memory"],
        kind.slowdown * (read + written) / (costs.l2_rate * chip.cube_cores),
        limits["cube"] / own.cube_share,
        vector_cycles,
        own.random_cycles * elements if action.kind == "random" else 0,
    )
    return TorchPrice(round(start + work), start, limits, vector_cycles * _in_a_kernel(action))


def _in_a_kernel(action: Action) -> int:
    """How many times longer than one plain instruction a Triton kernel takes over a step."""
    if action.kind not in ("arithmetic", "reduction"):
        return 1
    types = {use.dtype for use in action.uses if use.reads}
    is_remainder = action.name in ("remainder", "fmod") and all("int" in each for each in types)
    return (
        _SCALAR_PASSES
        if is_remainder or "int64" in types
        else _PASSES_IN_A_KERNEL.get(action.name, 1)
    )


def arithmetic_of(action: Action) -> int:
    """The multiply-adds and vector elements of a step of torch's. Copies and casts have none."""
    kind = _kinds().get(action.kind)
    passes = kind.passes if kind and action.kind != "cast" else 0
    return action.macs + passes * max((use.elements for use in action.uses), default=0)


def moved_bytes(uses: Iterable[Use]) -> tuple[int, int]:
    """The bytes that are read, and those that are written. A tensor counts once in each."""
    read: dict[tuple[int, int, int], int] = {}
    written: dict[tuple[int, int, int], int] = {}
    for use in uses:
        key = use.storage, use.start, use.end
        for sizes in (read,) * use.reads + (written,) * use.writes:
            sizes[key] = max(sizes.get(key, 0), use.size)
    return sum(read.values()), sum(written.values())


def memory_cycles(read: float, written: float, costs: CostModel, again: float = 0) -> float:
    """The least time to move some bytes once, and some of them `again`, as in a kernel's bound."""
    return sharing.memory_cycles(sharing.Traffic.of_bytes(read, written, again), costs)


def _cube_cycles(action: Action, costs: CostModel) -> float:
    if not action.macs:
        return 0
    operand = max((use for use in action.uses if use.reads), key=lambda use: use.size)
    step = costs.mmad_fp32_step_cycles if operand.itemsize > 2 else costs.mmad_step_cycles
    steps = action.macs * min(operand.itemsize, 4) / 2 / costs.architecture.cube_macs
    return step * steps / costs.chip.cube_cores
