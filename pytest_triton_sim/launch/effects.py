"""Says which arguments a live jit function may read or write."""

from __future__ import annotations

import functools
from typing import Any

from pytest_triton_sim.launch.facts import Source, kernel_facts
from pytest_triton_sim.launch.facts.memory import Effects
from pytest_triton_sim.launch.functions import Bundle


@functools.cache
def effects(jit: Any) -> Effects:
    """The effects of any launch of a kernel, whatever its constexprs."""
    definitions = tuple(function.definition() for function in Bundle(jit).functions())
    return kernel_facts(Source(definitions)).effects
