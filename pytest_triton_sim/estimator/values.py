"""What the walk computes with besides numbers: unknowns, views, and the buffers behind them."""

from __future__ import annotations

import enum
import math
import operator
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.ir.types import bits

#: The code of a known byte. Others have that of their `Unknown`, and the larger is the worse.
KNOWN = 0

_INTEGERS = {f"{sign}{n}": f"<{sign[0]}{n // 8}" for sign in ("i", "ui") for n in (8, 16, 32, 64)}
_DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(code)
    for name, code in {**_INTEGERS, "index": "<i8", "f16": "<f2", "f32": "<f4", "i1": "?"}.items()
}
_CODES = {"i8": "b", "i16": "h", "i32": "i", "i64": "q", "index": "q", "f16": "e", "f32": "f"}
_PACKINGS = {name: struct.Struct(f"<{code}") for name, code in _CODES.items()}


class Unknown(enum.Enum):
    """A value that is not known. Arithmetic on it raises TypeError, so noticing it is free."""

    #: The value was not recorded, or the walk does not compute it.
    VALUE = 1
    #: The value depends on a tensor that a skipped launch should have filled.
    UNRELIABLE = 2

    __hash__ = object.__hash__  # Enum's own is slow.

    def __bool__(self) -> bool:
        raise TypeError("an unknown value is neither true nor false")


def worst_unknown(values: Iterable[Any]) -> Unknown | None:
    """The worst of the unknowns among `values`; None if all are known."""
    found = None
    for value in values:
        if type(value) is Unknown and found is not Unknown.UNRELIABLE:
            found = value
    return found


def unknown_result(operands: Iterable[Any]) -> Unknown:
    """The result of a computation on `operands` that could not be made."""
    return Unknown.UNRELIABLE if Unknown.UNRELIABLE in operands else Unknown.VALUE


class View(NamedTuple):
    """A memref: a strided window on a buffer."""

    buffer: Buffer
    #: Where its tile or its argument starts in the buffer, in bytes.
    base: int
    #: The elements from there to its first. It is unknown if the address is.
    offset: int | Unknown
    #: The length of each axis. These are always numbers, if only guessed ones.
    sizes: tuple[int, ...]
    #: The step along each axis, in elements.
    strides: tuple[int, ...]
    #: The type of its elements, as in `f32`.
    element: str

    @property
    def elements(self) -> int:
        return math.prod(self.sizes)

    @property
    def nbytes(self) -> int:
        return -(-math.prod(self.sizes) * bits(self.element) // 8)

    def misalignment(self, block_bytes: int) -> int:
        """How many bytes past a block of UB it starts; 0 if that is not known."""
        if isinstance(self.offset, Unknown):
            return 0
        return (self.base + self.offset * bits(self.element) // 8) % block_bytes

    def offset_of(self, indices: Sequence[Any]) -> Any:
        offset: Any = self.offset
        try:
            return offset + sum(map(operator.mul, indices, self.strides))
        except TypeError:
            return unknown_result((offset, *indices))


def as_unknown(value: Any, why: Unknown) -> Any:
    """Makes a value unknown because it came down a guessed path. A view keeps its shape."""
    if type(value) is View:
        return value._replace(offset=why) if value.buffer.space == "gm" else value
    return value if value is Unknown.UNRELIABLE else why


class TileValues(NamedTuple):
    """The contents of a tile, of which some may be unknown."""

    values: NDArray[Any]
    #: A code for each value: `KNOWN`, or that of an `Unknown`.
    unknowns: NDArray[Any]


def tile_of(scalar: Any) -> TileValues:
    if isinstance(scalar, Unknown):
        return TileValues(np.array(0), np.array(scalar.value, np.uint8))
    return TileValues(np.array(scalar), np.array(KNOWN, np.uint8))


class Buffer:
    """The bytes of an address space or of a storage, each of which is known or unknown."""

    def __init__(
        self, space: str, data: bytes | int | None = None, default: Unknown = Unknown.VALUE
    ) -> None:
        """`data` is the contents, their size if they are unknown, or None not to follow them.

        A read outside the contents gives `default`.
        """
        self.space, self.default = space, default
        #: Its number among the launch's storages, if it is one.
        self.storage: int | None = None
        self.data = bytearray(data or b"")
        at_first = default.value if isinstance(data, int) else KNOWN
        #: A code for each byte: `KNOWN`, or that of an `Unknown`.
        self.unknowns = bytearray([at_first]) * len(self.data)
        #: The views written since this set was last cleared.
        self.written: set[View] = set()
        #: How often a known value has been stored.
        self.known_writes = 0
        #: The size of the largest tile that has been placed at each address.
        self.extents: dict[int, int] = {}

    def read(self, view: View) -> TileValues:
        span = self._span(view)
        if span is None or view.element not in _DTYPES:
            return tile_of(self._unknown_reason(view))
        if view.element == "i1":
            flat, unknowns = self._unpack(span)
            return TileValues(_window(flat, view, span).view("?"), _window(unknowns, view, span))
        values = self._array(self.data, view, _DTYPES[view.element])
        return TileValues(values, self._unknowns(view).max(axis=-1))

    def write(self, view: View, contents: TileValues) -> None:
        span = self._span(view)
        if span is None or view.element not in _DTYPES:
            self.invalidate(view)
            return
        self.written.add(view)
        if not contents.unknowns.all():
            self.known_writes += 1
        if view.element == "i1":
            flat, unknowns = self._unpack(span)
            unknowns[:] = KNOWN  # The bits beside a mask are padding, which nothing reads.
            _window(flat, view, span)[...] = contents.values != 0
            _window(unknowns, view, span)[...] = contents.unknowns
            self.data[span] = np.packbits(flat, bitorder="little").tobytes()
            self.unknowns[span] = unknowns.reshape(-1, 8).max(axis=1).tobytes()
        else:
            self._array(self.data, view, _DTYPES[view.element])[...] = contents.values
            self._unknowns(view)[...] = contents.unknowns[..., None]

    def invalidate(self, view: View, why: Unknown = Unknown.VALUE) -> None:
        if not self.data or not view.elements:
            return
        self.written.add(view)
        if (span := self._span(view)) is None:  # The write may be anywhere in its tile.
            span = self._tile(view)
        elif view.element != "i1" and span.stop - span.start > view.nbytes:
            self._unknowns(view)[...] = why.value
            return
        self.unknowns[span] = bytes([why.value]) * (span.stop - span.start)

    def invalidate_around_writes(self) -> None:
        """Invalidates what was written, and all that the same stores reach at other offsets."""
        for view in {view.base: view for view in self.written}.values():
            self.invalidate(view._replace(offset=Unknown.VALUE))

    def wholly_unknown(self, view: View) -> Unknown | None:
        """Why a view is unknown, if all of it is. This spares computing most float tiles."""
        if (span := self._span(view)) is None:
            return self._unknown_reason(view)
        if self.unknowns.find(KNOWN, span.start, span.stop) >= 0:
            return None
        unreliable = self.unknowns.find(Unknown.UNRELIABLE.value, span.start, span.stop) >= 0
        return Unknown.UNRELIABLE if unreliable else Unknown.VALUE

    def load(self, view: View, indices: Sequence[Any]) -> Any:
        offset = view.offset_of(indices)
        if (start := self._start(view, offset)) is None:
            values, unknowns = self.read(view._replace(offset=offset, sizes=(), strides=()))
            return Unknown(unknowns.item()) if unknowns else +values.item()
        packing = _PACKINGS[view.element]
        if worst := max(self.unknowns[start : start + packing.size]):
            return Unknown(worst)
        return packing.unpack_from(self.data, start)[0]

    def store(self, view: View, indices: Sequence[Any], value: Any) -> None:
        offset = view.offset_of(indices)
        if (start := self._start(view, offset)) is None:
            self.write(view._replace(offset=offset, sizes=(), strides=()), tile_of(value))
            return
        self.written.add(view)
        packing, code = _PACKINGS[view.element], KNOWN
        if isinstance(value, Unknown):
            code = value.value
        else:
            packing.pack_into(self.data, start, value)
            self.known_writes += 1
        self.unknowns[start : start + packing.size] = bytes([code]) * packing.size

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

    def _unknown_reason(self, view: View) -> Unknown:
        return Unknown.UNRELIABLE if view.offset is Unknown.UNRELIABLE else self.default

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

    def _unknowns(self, view: View) -> NDArray[Any]:
        """The codes of a view, with a last axis for the bytes of each element."""
        return self._array(self.unknowns, view, np.dtype((np.uint8, (bits(view.element) // 8,))))

    def _unpack(self, span: slice) -> tuple[NDArray[Any], NDArray[Any]]:
        data, unknowns = (np.frombuffer(raw[span], np.uint8) for raw in (self.data, self.unknowns))
        return np.unpackbits(data, bitorder="little"), np.repeat(unknowns, 8)


def _window(unpacked: NDArray[Any], view: View, span: slice) -> NDArray[Any]:
    """A mask's place among the bits of its span."""
    assert isinstance(view.offset, int)
    first = (view.base - span.start) * 8 + view.offset
    return np.ndarray(view.sizes, np.uint8, unpacked, first, view.strides)
