"""Decides which drivers run and which launches are cases. It is pure, and never reads a clock.

The parent asks `files.py` which file to record next, `cases.py` which launch is a case and what
follows a timeout, `unchecked.py` what the cases leave out, and `blame.py` why there is none. The
child asks `tests.py` which step to run next, with `variants.py` to compare a test's variants, and
`launches.py` which launches to store.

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
