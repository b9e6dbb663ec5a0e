"""The memory of an interpreted launch. It knows which buffer each address belongs to.

Buffers lie far apart, at made-up addresses, so an access outside one never lands in another.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.interpreter.observations import seen

#: Real addresses have no bit from here up.
_BUFFER_BIT = 48
#: An access this many bytes from its buffer would meet no memory on a device.
_FAR = 2**30

Indices = NDArray[np.int64]
#: Some of an access's lanes.
Lanes = slice | Indices


def address_of(buffer: int, offset: int) -> int:
    """A buffer starts in the middle of its own range, so a negative offset stays in that range."""
    return ((2 * buffer + 3) << (_BUFFER_BIT - 1)) + offset


def buffer_of(addresses: Indices) -> Indices:
    """The number of the buffer in whose range each address lies. It is -1 for a real address."""
    return (addresses >> _BUFFER_BIT) - 1


@dataclass
class Buffer:
    """A storage's bytes, and what the launch did with them."""

    data: NDArray[np.uint8]
    is_read: bool = False
    is_written: bool = False
    #: Has "load" or "store" if such an access went outside it.
    strays: set[str] = field(default_factory=set)

    def touch(self, indices: Indices, width: int, writes: bool) -> None:
        """Is told of an access to elements of `width` bytes, before it is made."""
        self.is_written |= writes
        self.is_read |= not writes


class WatchedBuffer(Buffer):
    """A buffer that notes whether the order of the programs could matter to it."""

    def __init__(self, data: NDArray[np.uint8]) -> None:
        super().__init__(data)
        #: Whether one program has written an element that another has touched.
        self.is_shared = False
        #: By the width of its elements: the first program at each, negated once it is written.
        self._users: dict[int, NDArray[np.int32]] = {}

    def written(self, width: int) -> Indices:
        """The elements of this width that were written."""
        return np.flatnonzero(self._users.get(width, np.zeros(0)) < 0)

    def touch(self, indices: Indices, width: int, writes: bool) -> None:
        super().touch(indices, width, writes)
        if width not in self._users:
            self._users[width] = np.zeros(len(self.data) // width, np.int32)
            self.is_shared |= len(self._users) > 1
        users = self._users[width][indices]
        users[users == 0] = seen.program
        users = -np.abs(users) if writes else users
        self.is_shared = self.is_shared or bool(((users < 0) & (users != -seen.program)).any())
        self._users[width][indices] = users


@dataclass(frozen=True)
class Memory:
    """All the buffers of a launch. An access outside them is noted, and has no effect."""

    buffers: Sequence[Buffer]

    def load(self, addresses: Indices, outside: NDArray[Any]) -> NDArray[Any]:
        """The elements at some addresses. Those in no buffer get the one value in `outside`."""
        found = np.full(len(addresses), outside[0])
        for elements, lanes, indices in self._places(addresses, found.dtype, writes=False):
            found[lanes] = elements[indices]
        return found

    def store(self, addresses: Indices, data: NDArray[Any]) -> None:
        for elements, lanes, indices in self._places(addresses, data.dtype, writes=True):
            elements[indices] = data[lanes]

    def own_addresses(self, addresses: Indices) -> Indices:
        """Replaces each real address in a buffer, as from a table of pointers, with ours."""
        if not len(addresses) or addresses.min() >> _BUFFER_BIT:
            return addresses
        for number, buffer in enumerate(self.buffers):
            offsets = addresses - buffer.data.ctypes.data
            is_inside = (offsets >= 0) & (offsets < len(buffer.data))
            addresses = np.where(is_inside, address_of(number, 0) + offsets, addresses)
        return addresses

    def buffers_at(self, addresses: Indices) -> Iterator[tuple[int, Lanes]]:
        """The number of each buffer that some of the addresses belong to, with their lanes."""
        if not len(addresses):
            return
        first, last = (int(end) >> _BUFFER_BIT for end in (addresses.min(), addresses.max()))
        if first < 1 or last > len(self.buffers):
            raise NotImplementedError("a pointer that is made from a number, to no tensor")
        if first == last:
            yield first - 1, slice(None)
        else:
            for number in range(first, last + 1):
                yield number - 1, np.flatnonzero(addresses >> _BUFFER_BIT == number)

    def _places(
        self, addresses: Indices, dtype: np.dtype[Any], writes: bool
    ) -> Iterator[tuple[NDArray[Any], Lanes, Indices]]:
        """Yields each buffer's elements, with the lanes that lie inside it and their indices."""
        width, addresses = dtype.itemsize, self.own_addresses(addresses)
        for number, lanes in self.buffers_at(addresses):
            buffer, offsets = self.buffers[number], addresses[lanes] - address_of(number, 0)
            if not len(offsets):
                continue
            if offsets[0] % width:
                raise NotImplementedError("a pointer that is not aligned")
            elements = buffer.data[: len(buffer.data) // width * width].view(dtype)
            indices = offsets >> (width.bit_length() - 1)
            beyond = max(-indices.min(), indices.max() + 1 - len(elements))
            if beyond > 0:
                if beyond * width > _FAR:
                    raise NotImplementedError("an address far outside its tensor")
                buffer.strays.add("store" if writes else "load")
                inside = (indices >= 0) & (indices < len(elements))
                lanes, indices = np.arange(len(addresses))[lanes][inside], indices[inside]
            if len(indices):
                buffer.touch(indices, width, writes)
                yield elements, lanes, indices
