"""Says which arguments a live jit function may read or write."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.launch.facts import Source, kernel_facts
from pytest_triton_sim.launch.facts.memory import Effects
from pytest_triton_sim.launch.functions import Bundle
from pytest_triton_sim.launch.spec import Function


@functools.cache
def effects(jit: Any) -> Effects:
    """The effects of any launch of a kernel, whatever its constexprs."""
    return effects_of(Bundle(jit).functions())


def effects_of(functions: Sequence[Function]) -> Effects:
    """The same for a kernel that is given with the functions that it calls."""
    return kernel_facts(Source(tuple(each.definition() for each in functions))).effects
