"""Memory whose every byte is either known or not."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator.walk.values import Unknown, View, advance

#: The doubt of a known value. Others are those of `Unknown`, and the larger is the worse.
KNOWN = 0

_INTEGERS = {f"{sign}{n}": f"<{sign[0]}{n // 8}" for sign in ("i", "ui") for n in (8, 16, 32, 64)}
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(code)
    for name, code in {**_INTEGERS, "index": "<i8", "f16": "<f2", "f32": "<f4", "i1": "?"}.items()
}
_CODES = {"i8": "b", "i16": "h", "i32": "i", "i64": "q", "index": "q", "f16": "e", "f32": "f"}
_PACKINGS = {name: struct.Struct(f"<{code}") for name, code in _CODES.items()}


class Contents(NamedTuple):
    """Elements, and the doubt of each."""

    values: NDArray[Any]
    doubts: NDArray[Any]


def contents_of(scalar: Any) -> Contents:
    if isinstance(scalar, Unknown):
        return Contents(np.array(0), np.array(scalar.value, np.uint8))
    return Contents(np.array(scalar), np.array(KNOWN, np.uint8))


class Buffer:
    """One address space, or one storage. Without `data`, nothing in it is ever known."""

    def __init__(
        self, space: str, data: bytes | int | None = None, otherwise: Unknown = Unknown.VALUE
    ) -> None:
        """`data` is the contents, or a size if they are not known yet."""
        self.space, self.otherwise = space, otherwise
        self.data = bytearray(data or b"")
        at_first = otherwise.value if isinstance(data, int) else KNOWN
        self.doubts = bytearray([at_first]) * len(self.data)
        #: The views written since this was last cleared, and how often a known value was stored.
        self.written: set[View] = set()
        self.known_writes = 0
        #: The size of the largest tile that has been placed at each address.
        self.extents: dict[int, int] = {}

    def read(self, view: View) -> Contents:
        span = self._span(view)
        if span is None or view.element not in DTYPES:
            return contents_of(self._excuse(view))
        if view.element == "i1":
            flat, doubts = self._unpack(span)
            return Contents(_window(flat, view, span).view("?"), _window(doubts, view, span))
        values = self._array(self.data, view, DTYPES[view.element])
        return Contents(values, self._doubts(view).max(axis=-1))

    def write(self, view: View, contents: Contents) -> None:
        span = self._span(view)
        if span is None or view.element not in DTYPES:
            self.forget(view)
            return
        self.written.add(view)
        self.known_writes += not contents.doubts.all()
        if view.element == "i1":
            flat, doubts = self._unpack(span)
            doubts[:] = KNOWN  # The bits beside a mask are padding, which nothing reads.
            _window(flat, view, span)[...] = contents.values != 0
            _window(doubts, view, span)[...] = contents.doubts
            self.data[span] = np.packbits(flat, bitorder="little").tobytes()
            self.doubts[span] = doubts.reshape(-1, 8).max(axis=1).tobytes()
        else:
            self._array(self.data, view, DTYPES[view.element])[...] = contents.values
            self._doubts(view)[...] = contents.doubts[..., None]

    def forget(self, view: View, why: Unknown = Unknown.VALUE) -> None:
        if not self.data or not view.elements:
            return
        self.written.add(view)
        span = self._span(view)
        if span is None:  # It may be anywhere in its tile.
            span = self._tile(view)
        elif (
            view.element != "i1"
            and span.stop - span.start > view.elements * bits(view.element) // 8
        ):
            self._doubts(view)[...] = why.value
            return
        self.doubts[span] = bytes([why.value]) * (span.stop - span.start)

    def forget_around_writes(self) -> None:
        """Forgets what was written, and all that the same stores could reach at other offsets."""
        for view in {view.base: view for view in self.written}.values():
            self.forget(view._replace(offset=Unknown.VALUE))

    def wholly_unknown(self, view: View) -> Unknown | None:
        """A quick test that spares most float tiles from being computed."""
        if (span := self._span(view)) is None:
            return self._excuse(view)
        if self.doubts.find(KNOWN, span.start, span.stop) >= 0:
            return None
        unreliable = self.doubts.find(Unknown.UNRELIABLE.value, span.start, span.stop) >= 0
        return Unknown.UNRELIABLE if unreliable else Unknown.VALUE

    def load(self, view: View, indices: Sequence[Any]) -> Any:
        offset = advance(view, indices)
        if (start := self._start(view, offset)) is None:
            values, doubts = self.read(view._replace(offset=offset, sizes=(), strides=()))
            return Unknown(doubts.item()) if doubts else +values.item()
        packing = _PACKINGS[view.element]
        if worst := max(self.doubts[start : start + packing.size]):
            return Unknown(worst)
        return packing.unpack_from(self.data, start)[0]

    def store(self, view: View, indices: Sequence[Any], value: Any) -> None:
        offset = advance(view, indices)
        if (start := self._start(view, offset)) is None:
            self.write(view._replace(offset=offset, sizes=(), strides=()), contents_of(value))
            return
        self.written.add(view)
        packing, doubt = _PACKINGS[view.element], KNOWN
        if isinstance(value, Unknown):
            doubt = value.value
        else:
            packing.pack_into(self.data, start, value)
            self.known_writes += 1
        self.doubts[start : start + packing.size] = bytes([doubt]) * packing.size

    def _start(self, view: View, offset: int | Unknown) -> int | None:
        """Where an element lies, if it can be reached without numpy, which is slow for one."""
        if isinstance(offset, Unknown) or view.element not in _PACKINGS:
            return None
        size = _PACKINGS[view.element].size
        start = view.base + offset * size
        return start if 0 <= start <= len(self.data) - size else None

    def _tile(self, view: View) -> slice:
        size = len(self.data)
        if view.base not in self.extents:
            return slice(0, size)
        return slice(min(view.base, size), min(view.base + self.extents[view.base], size))

    def _excuse(self, view: View) -> Unknown:
        return Unknown.UNRELIABLE if view.offset is Unknown.UNRELIABLE else self.otherwise

    def _span(self, view: View) -> slice | None:
        """The bytes that a view covers, if they are known to lie in this buffer."""
        if not self.data or isinstance(view.offset, Unknown) or 0 in view.sizes:
            return None
        low = high = view.offset
        for size, stride in zip(view.sizes, view.strides, strict=True):
            low, high = low + min(0, (size - 1) * stride), high + max(0, (size - 1) * stride)
        width = bits(view.element)
        start, stop = view.base + low * width // 8, view.base - (-(high + 1) * width // 8)
        return slice(start, stop) if 0 <= start < stop <= len(self.data) else None

    def _array(self, raw: bytearray, view: View, dtype: np.dtype[Any]) -> NDArray[Any]:
        assert isinstance(view.offset, int)
        size = bits(view.element) // 8
        strides = tuple(stride * size for stride in view.strides)
        return np.ndarray(view.sizes, dtype, raw, view.base + view.offset * size, strides)

    def _doubts(self, view: View) -> NDArray[Any]:
        """With a last axis for the bytes of each element."""
        return self._array(self.doubts, view, np.dtype((np.uint8, (bits(view.element) // 8,))))

    def _unpack(self, span: slice) -> tuple[NDArray[Any], NDArray[Any]]:
        data, doubts = (np.frombuffer(raw[span], np.uint8) for raw in (self.data, self.doubts))
        return np.unpackbits(data, bitorder="little"), np.repeat(doubts, 8)


def _window(unpacked: NDArray[Any], view: View, span: slice) -> NDArray[Any]:
    """A mask's place among the bits of its span."""
    assert isinstance(view.offset, int)
    first = (view.base - span.start) * 8 + view.offset
    return np.ndarray(view.sizes, np.uint8, unpacked, first, view.strides)
