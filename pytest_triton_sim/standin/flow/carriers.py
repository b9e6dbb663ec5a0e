"""Keeps track of the variables that carry a value, while a function is followed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class Carriers:
    def __init__(self) -> None:
        #: The names that carry it at the statement being followed.
        self.now: set[str] = set()
        #: Those that carry it at every statement, as other code may hold or read them.
        self.lasting: set[str] = set()
        #: Each name that has been given it, in order.
        self._given: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self.now or name in self.lasting

    def add(self, name: str, is_lasting: bool) -> None:
        self.now.add(name)
        self._given.append(name)
        if is_lasting:
            self.lasting.add(name)

    @contextlib.contextmanager
    def maybe(self) -> Iterator[None]:
        """For code that may not run, or may be left at any point: no name is cleared by it."""
        before, given = set(self.now), len(self._given)
        yield
        self.now |= before | set(self._given[given:])

    @contextlib.contextmanager
    def hiding(self, names: set[str]) -> Iterator[None]:
        """For a comprehension or a lambda, whose own variables have these names."""
        outer, given = self.now & names, len(self._given)
        self.now -= names
        yield
        self.now = (self.now - names) | outer
        self._given[given:] = [name for name in self._given[given:] if name not in names]
