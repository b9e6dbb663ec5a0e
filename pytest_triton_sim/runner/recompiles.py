"""Finds a constexpr that follows a size, so that one driver compiles a kernel again and again."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_triton_sim.launch.knobs import lengths_of
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Figures, Finding

#: Two values are as likely to be two layers of a model as a size that varies.
LEAST_VALUES = 3


def find(launches: Sequence[Launch]) -> Finding | None:
    """The `recompiles` finding for one driver's launches of a kernel, if they have one."""
    first = launches[0]
    for name in first.constexprs:
        values = [each.scalars.get(name) for each in launches]
        sizes = [each for each in values if type(each) is int]
        # Powers of two are few, however the size varies.
        is_bounded = all(each.bit_count() == 1 for each in sizes)
        if len(sizes) < len(values) or len(set(sizes)) < LEAST_VALUES or is_bounded:
            continue
        for tensor in first.tensors:
            if _follows(
                sizes, [each.tensors[tensor].shape for each in launches if tensor in each.tensors]
            ):
                compiles = len({each.specialization() for each in launches})
                figures: Figures = {"name": name, "tensor": tensor}
                place = first.kernel.file, first.kernel.line
                return Finding("recompiles", compiles, LEAST_VALUES, *place, figures=figures)
    return None


def _follows(sizes: Sequence[int], shapes: Sequence[tuple[int, ...]]) -> bool:
    """Whether each size is the length of the same axis, or of the same axes together."""
    columns = zip(*map(lengths_of, shapes), strict=False)
    return any(list(lengths) == list(sizes) for lengths in columns)
