"""Decides which drivers run and which launches are cases. It is pure, and never reads a clock.

The parent process asks:

- `files.py` which file to record next;
- `cases.py` which launch is a case, and what to try after a timeout;
- `unchecked.py` how many variants the cases leave out;
- `blame.py` why a kernel has no case.

A driver's process asks:

- `tests.py` which step to run next. For a kernel without a marker, that applies the strategies of
  `variant_search.py`. `queue.py` orders a test's variants, `variants.py` compares them, and
  `variant_steps.py` builds their steps.
- `verifying.py` which steps to interpret.
- `generated.py` which inputs a generated operator gets.
- `launches.py` which launches to store.

The limits of all these are in `discovery/limits.py`.

A choice that takes several runs is a generator: it yields what to run, and is sent the result.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

Order = TypeVar("Order")
Reply = TypeVar("Reply")
T = TypeVar("T")


def carry_out(policy: Generator[Order, Reply, T], perform: Callable[[Order], Reply]) -> T:
    """Performs all that a generator of the policy yields, and returns what it returns."""
    reply: Any = None
    while True:
        try:
            order = policy.send(reply)
        except StopIteration as stop:
            return cast(T, stop.value)
        reply = perform(order)
