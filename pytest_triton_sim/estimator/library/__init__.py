"""What the compiler's library calls issue. Their names and arguments are AscendNPU-IR's templates'.

A template is modelled by its main path: the instructions that it runs over the whole tile.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.estimator import costs
from pytest_triton_sim.estimator.library import transfers, vector
from pytest_triton_sim.estimator.library.common import Model, by_scalar, views
from pytest_triton_sim.estimator.trace import Event, Kind


@functools.cache
def model(name: str) -> Model | None:
    if name.startswith(("sync_block_lock", "sync_block_unlock", "free_lock_var")):
        return lambda site, args: by_scalar(site, 1, "gm", "gm")
    if name.startswith(("init_debug", "finish_debug", "print_", "assert_")):
        return lambda site, args: by_scalar(site, _largest(args), "ub", "gm")
    return transfers.model(name) or vector.model(name)


def unknown_call(site: int, args: Sequence[Any]) -> list[Event]:
    """Charged as the slow way of doing anything: a scalar pass over its largest operand."""
    busy = _largest(args) * (costs.SCALAR_LOAD + costs.SCALAR_STORE)
    return [Event(Kind.RUN, site, "UNKNOWN", "SCALAR", busy)]


def _largest(args: Sequence[Any]) -> int:
    return max([1, *(view.elements for view in views(args))])
