"""Tells a witness what a device would do for the user's code, as opposed to what the CPU does."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, Protocol


class Witness(Protocol):
    def note_operator(self, operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        """Is told of one of torch's operators after it has run. That may be a view."""

    def note_native(self, name: str, given: Any, made: Any) -> None:
        """Is told of an operator that only an NPU has, or of a `transfer` to or from the host."""

    def note_check(self, compared: Any) -> None:
        """Is told of a call of `torch.testing` that is skipped, as it could not hold."""


class _Thread(threading.local):
    is_away = False


_witnesses: list[Witness] = []
_thread = _Thread()


@contextlib.contextmanager
def watching(witness: Witness) -> Iterator[None]:
    _witnesses.append(witness)
    try:
        yield
    finally:
        _witnesses.remove(witness)


@contextlib.contextmanager
def away() -> Iterator[None]:
    """Tells nobody of what this thread does meanwhile."""
    outer, _thread.is_away = _thread.is_away, True
    try:
        yield
    finally:
        _thread.is_away = outer


def tell_operator(operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    for witness in () if _thread.is_away else _witnesses:
        witness.note_operator(operator, args, kwargs, result)


def tell_native(name: str, given: Any, made: Any) -> None:
    for witness in () if _thread.is_away else _witnesses:
        witness.note_native(name, given, made)


def tell_check(compared: Any) -> None:
    for witness in _witnesses:
        witness.note_check(compared)
