"""Watches the ways to a tensor's bytes that torch's dispatcher does not see."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.machinery
import inspect
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.utils.dlpack
from torch._C import _functorch as functorch

from pytest_triton_sim.standin import (
    callers,
    deferred,
    guesses,
    host_reads,
    layouts,
    operators,
    storages,
    taint,
    witness,
)
from pytest_triton_sim.standin.flow import stack
from pytest_triton_sim.standin.flow.special import AddressFlow

#: Methods that copy the values out.
_READS = (
    *("tolist", "__reduce_ex__", "__repr__"),
    *("__index__", "__int__", "__float__", "__complex__", "__bool__"),
)
#: Methods after which other code holds the bytes themselves.
_SHARES = ("numpy", "__dlpack__")
#: Methods that read or write the bytes while they run.
_LENDS = ("apply_", "map_", "map2_", "share_memory_")
_STORAGE_LENDS = ("_write_file", "_share_fd_cpu_", "_share_filename_cpu_", "byteswap", "tolist")
#: The storages whose address host code has kept.
_addressed: weakref.WeakSet[Any] = weakref.WeakSet()


def install() -> None:
    for name in _READS:
        _watch(torch.Tensor, name, lambda tensors: host_reads.read(tensors[:1]))
    _watch(torch.Tensor, "tolist", lambda tensors: witness.tell_native("transfer", tensors, None))
    for name in _SHARES:
        _watch(torch.Tensor, name, _share)
    for name in _LENDS:
        _watch(torch.Tensor, name, _lend)
    for name in _STORAGE_LENDS:
        _watch(torch.UntypedStorage, name, _lend)
    _watch(torch.UntypedStorage, "__getitem__", _share)  # A slice is the same memory.
    for owner in (torch.Tensor, torch.UntypedStorage):
        for name in filter(functools.partial(hasattr, owner), ("data_ptr", "const_data_ptr")):
            _watch(owner, name, _take_address)
    for module in (torch, torch.utils.dlpack):
        _watch(module, "to_dlpack", _share)
    _watch(torch.serialization, "location_tag", host_reads.read)  # For each storage that is saved.
    _watch_extensions()
    taint.listeners.append(_note_tainted)


def note_addresses() -> None:
    """In place of `install`, where nothing is deferred: only notes whose addresses are taken."""
    for owner in (torch.Tensor, torch.UntypedStorage):
        _watch(
            owner,
            "data_ptr",
            lambda tensors: _addressed.update(x.untyped_storage() for x in tensors),
        )


def addressed() -> list[Any]:
    """The tensors that a kernel may reach through a table of addresses."""
    return list(map(_whole, _addressed))


def _watch(owner: Any, name: str, prepare: Callable[[list[Any]], object]) -> None:
    """Has a function's tensors and storages prepared before each call."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        # The plugin takes addresses only to tell storages apart, or after filling them.
        if prepare is not _take_address or not callers.is_plugin(callers.direct().f_globals):
            prepare(list(_tensors((*args, *kwargs.values()))))
        return function(*args, **kwargs)

    setattr(owner, name, watched)


def _tensors(values: Iterable[Any]) -> Iterable[Any]:
    for value in values:
        if isinstance(value, torch.UntypedStorage):
            if value.device.type == "cpu":
                yield _whole(value)
        elif isinstance(value, dict | list | tuple):
            yield from _tensors(value.values() if isinstance(value, dict) else value)
        elif operators.is_plain(value):
            yield value
        elif isinstance(value, torch.Tensor) and functorch.is_functorch_wrapped_tensor(value):
            yield from _tensors([functorch.get_unwrapped(value)])


def _whole(storage: Any) -> Any:
    size = storage.nbytes()
    with deferred.plain_torch():
        return layouts.Layout(torch.uint8, (size,), (1,), 0, size).over(storage)


def _lend(tensors: list[Any]) -> None:
    """Prepares the bytes for code that may read and write them."""
    for tensor in tensors:
        if not host_reads.read([tensor]):
            taint.mark(tensor, "costly")
        deferred.overwritten(tensor)
        storages.state_of(tensor).empty = None


def _share(tensors: list[Any]) -> None:
    """Prepares the bytes for code that may read and write them from now on."""
    if not stack.follow().escapes:  # They are only checked, so the tensor can stay deferred.
        host_reads.read(tensors)
        return
    _lend(tensors)
    for tensor in tensors:
        storages.state_of(tensor).is_exported = True


def _take_address(tensors: list[Any]) -> None:
    """Shares the bytes, unless the address is only compared, as for alignment or in a cache."""
    # torch asks whether tensors overlap, and Triton how they are aligned.
    is_harmless = callers.package_of(callers.direct(2).f_globals) in ("torch", "triton")
    if tensors and not is_harmless and stack.follow(AddressFlow).escapes:
        _share(tensors)
        _addressed.add(tensors[0].untyped_storage())


def _note_tainted(tensor: Any, why: storages.Taint) -> None:
    """Notes a guess if other code holds the tensor's bytes, as it may read them at any time."""
    state = storages.state_of(tensor)
    if state.taint or not storages.is_shared(tensor):
        return
    # Memory that torch has borrowed is only the host's. On a device it would be a copy.
    if state.is_exported or not state.is_on_device:
        guesses.note_escaped(why)


def _watch_extensions() -> None:
    """Watches the functions of each C++ extension of torch, which take tensors as they are."""
    loader = importlib.machinery.ExtensionFileLoader
    real_exec = loader.exec_module

    def exec_module(self: Any, module: types.ModuleType) -> None:
        real_exec(self, module)
        is_torchs_own = callers.package_of(vars(module)) in ("torch", "functorch")
        if not is_torchs_own and _uses_torch(self.path):
            _watch_members(module)

    loader.exec_module = exec_module  # type: ignore[method-assign]


def _uses_torch(path: str) -> bool:
    """Whether a loaded library is linked to the one that unwraps Python's tensors."""
    with contextlib.suppress(OSError):
        return hasattr(ctypes.CDLL(path), "THPVariableClass")
    return False


def _watch_members(owner: Any) -> None:
    for name, member in list(vars(owner).items()):
        is_method = type(member).__name__ == "instancemethod"  # As pybind11 makes them.
        if is_method or (inspect.isbuiltin(member) and inspect.ismodule(owner)):
            _watch(owner, name, _lend)
        elif inspect.isclass(member) or inspect.ismodule(member):
            home = member.__module__ if inspect.isclass(member) else member.__name__
            if inspect.ismodule(owner) and home.startswith(owner.__name__) and member is not owner:
                with contextlib.suppress(TypeError):  # A class may be immutable.
                    _watch_members(member)
