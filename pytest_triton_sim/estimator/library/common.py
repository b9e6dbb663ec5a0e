"""What the models of library calls share, with scalar loads and stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pytest_triton_sim.estimator import costs
from pytest_triton_sim.estimator.trace import Event, Kind, Measure
from pytest_triton_sim.estimator.walk.values import View

#: From the number of the calling op and its arguments.
Model = Callable[[int, Sequence[Any]], list[Event]]


def scalar_load(site: int, space: str, times: int = 1) -> Event:
    kind = Kind.GLOBAL_LOAD if space == "gm" else Kind.RUN
    busy = times * costs.SCALAR_LOAD
    return Event(kind, site, "LD_XD_XN", "SCALAR", busy, 0, "scalar_accesses", times, times)


def scalar_store(site: int, space: str, times: int = 1) -> Event:
    busy = times * (costs.SCALAR_GLOBAL_STORE if space == "gm" else costs.SCALAR_STORE)
    return Event(Kind.RUN, site, "ST_XD_XN", "SCALAR", busy, 0, "scalar_accesses", times, times)


def scalar_traffic(site: int, measure: Measure, size: int) -> Event:
    """The bytes of a scalar access to global memory. They make no row."""
    return Event(Kind.RUN, site, "", "SCALAR", measure=measure, amount=size)


def by_scalar(site: int, elements: int, source: str, target: str) -> list[Event]:
    return [scalar_load(site, source, elements), scalar_store(site, target, elements)]


def views(args: Sequence[Any]) -> list[View]:
    return [each for each in args if type(each) is View]


def ceil(size: int, unit: int) -> int:
    return -(-size // unit)
