"""Turns a live call of a kernel into a Launch."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.launch.functions import Bundle
from pytest_triton_sim.launch.spec import Launch, Storage, Tensor
from pytest_triton_sim.model import Config
from pytest_triton_sim.system.files import write_atomically

#: The largest integer tensor whose values are followed. Larger ones are data, and not indices.
MAX_INTEGER_BYTES = 16 * 1024**2


@dataclass(frozen=True)
class KeptDataLimits:
    #: The most tensor data that one launch may keep for a replay, so that the disk does not fill.
    launch_bytes: int = 2 * 1024**3
    #: A float tensor up to this size may hold scales or thresholds, which can steer a kernel.
    float_bytes: int = 4096


LIMITS = KeptDataLimits()

#: The formats whose bytes lie as on the host: NCHW, NHWC, ND and NCDHW, by their numbers in ACL.
_PLAIN_FORMATS = (0, 1, 2, 30)
#: The environment variables that change what Triton compiles, or on how many cores it launches.
_COMPILER_VARIABLES = (
    "NPU_DEVICE_LIMIT",
    "TRITON_ALL_BLOCKS_PARALLEL",
    "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS",
    "TRITON_DEVICE_PRINT",
    "TRITON_DISABLE_FFTS",
    "TRITON_ENABLE_LIBDEVICE",
    "TRITON_ENABLE_LIBDEVICE_SIMT",
    "TRITON_F32_DEFAULT",
)


@dataclass(frozen=True)
class Call:
    """A jit function with every parameter bound, and its grid resolved."""

    jit: Any
    grid: tuple[int, ...]
    #: The value of each parameter.
    arguments: dict[str, Any]
    #: The keywords that are no parameters, such as `multibuffer`.
    options: dict[str, Any] = field(default_factory=dict)
    #: The autotune config that it is made with.
    config: Config | None = None
    #: The function that gave the grid, if the caller passed one.
    grid_function: Any = None
    #: The functions of `triton.heuristics`, by the parameter that each sets.
    heuristics: dict[str, Any] = field(default_factory=dict)

    @functools.cached_property
    def tensors(self) -> dict[str, Any]:
        """The arguments that point into memory, as torch tensors."""
        found = {name: _as_tensor(value) for name, value in self.arguments.items()}
        return {name: tensor for name, tensor in found.items() if tensor is not None}


def _as_tensor(value: Any) -> Any:
    if type(value).__name__ == "TensorWrapper":  # From `triton.reinterpret`.
        value = value.base
    if not hasattr(value, "untyped_storage"):
        return None
    import torch

    if isinstance(value, torch.Tensor):
        return value
    # A library's own view. Triton asks only for its address and type, so it may have no more.
    memory = value.untyped_storage()
    whole = torch.empty(0, dtype=value.dtype, device=memory.device).set_(memory)
    rest = whole[(value.data_ptr() - memory.data_ptr()) // whole.element_size() :]
    try:
        return rest.as_strided(value.shape, value.stride())
    except (AttributeError, RuntimeError, TypeError):
        return rest


def bind(jit: Any, grid: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Call:
    """Reads `jit[grid](*args, **kwargs)` as Triton does."""
    named = {key: value for key, value in kwargs.items() if key in jit.arg_names}
    bound = jit.signature.bind(*args, **named)
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    options = {key: value for key, value in kwargs.items() if key not in named and key != "stream"}
    function = grid if callable(grid) else None
    return Call(jit, resolve_grid(grid, arguments), arguments, options, grid_function=function)


def resolve_grid(grid: Any, arguments: Mapping[str, Any]) -> tuple[int, ...]:
    sizes = grid(dict(arguments)) if callable(grid) else grid
    return (*(int(size) for size in sizes), 1, 1)[:3]


def is_integral(tensor: Any) -> bool:
    return not (tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def is_steering(tensor: Any) -> bool:
    """Whether a tensor's values may steer a kernel, and are few enough to keep."""
    most = MAX_INTEGER_BYTES if is_integral(tensor) else LIMITS.float_bytes
    return bool(tensor.untyped_storage().nbytes() <= most)


def describe(
    call: Call,
    folder: Path | None,
    *,
    keep_all: bool,
    on_device: bool = False,
    is_reliable: Callable[[str], bool] = lambda parameter: True,
) -> Launch:
    """Describes a call that has not run yet.

    The tensor data that it keeps goes to the `folder`. Without `keep_all`, that is only the data
    that may steer the kernel.
    """
    tensors = call.tensors
    sharing: dict[int, list[str]] = {}
    for name, tensor in tensors.items():
        sharing.setdefault(tensor.untyped_storage().data_ptr(), []).append(name)
    total = sum(tensors[names[0]].untyped_storage().nbytes() for names in sharing.values())
    fits = total <= LIMITS.launch_bytes

    # What an output held before is often garbage, and would make equal launches differ.
    reads, writes = effects(call.jit).reads, effects(call.jit).writes
    outputs = writes - reads
    storages, views, garbled = [], {}, []
    for index, names in enumerate(sharing.values()):
        memory = tensors[names[0]].untyped_storage()
        is_small = any(is_steering(tensors[name]) for name in names)
        keep = (is_small or (keep_all and fits)) and not outputs.issuperset(names)
        blob = None
        if keep and folder:
            on_host = memory.cpu()
            if _is_copied_as_it_lies(tensors[names[0]], on_host):
                blob = _store(on_host, folder)
            else:
                garbled.append(names[0])
        storages.append(Storage(memory.nbytes(), blob, all(map(is_reliable, names))))
        views.update({name: _view(tensors[name], call.arguments[name], index) for name in names})

    bundle = Bundle(call.jit)
    scalars = {k: bundle.pack(v, k) for k, v in call.arguments.items() if k not in tensors}
    options = {k: bundle.pack(v, k) for k, v in call.options.items()}
    functions = bundle.functions()
    is_unreliable = any(
        is_integral(tensor) and name not in outputs and not is_reliable(name)
        for name, tensor in tensors.items()
    )
    unreplayable = None
    if not fits:
        unreplayable = f"its tensors hold {total} bytes, over the limit of {LIMITS.launch_bytes}"
    elif garbled:
        unreplayable = f"{garbled[0]} has gaps or a private format, which a copy does not keep"
    elif effects(call.jit).makes_pointers:
        unreplayable = "it makes pointers from values, and recorded addresses would be stale"
    return Launch(
        functions=functions,
        symbol=symbol(call.jit),
        grid=call.grid,
        parameters=tuple(call.arguments),
        tensors={name: views[name] for name in tensors},
        scalars=scalars,
        constexprs=tuple(p.name for p in call.jit.params if p.is_constexpr and p.name in scalars),
        storages=tuple(storages),
        inputs="unreliable" if is_unreliable else "device" if on_device else "cpu",
        options=options,
        environment={name: os.environ[name] for name in _COMPILER_VARIABLES if name in os.environ},
        config=call.config,
        unbundled=f"it uses {', '.join(bundle.foreign)}" if bundle.foreign else None,
        unreplayable=unreplayable,
        updates_inputs=any(reads & {*names} and writes & {*names} for names in sharing.values()),
    )


def raw_bytes(memory: Any) -> memoryview:
    """A writable view of a CPU storage, valid while the storage lives."""
    array = (ctypes.c_ubyte * memory.nbytes()).from_address(memory.data_ptr())
    return memoryview(array).cast("B") if len(array) else memoryview(bytearray())


def _is_copied_as_it_lies(tensor: Any, on_host: Any) -> bool:
    """Whether a storage's copy has the device's bytes. torch_npu may rearrange them."""
    format_of = getattr(sys.modules.get("torch_npu"), "__dict__", {}).get("get_npu_format")
    is_plain = tensor.is_cpu or format_of is None or int(format_of(tensor)) in _PLAIN_FORMATS
    return is_plain and on_host.nbytes() == tensor.untyped_storage().nbytes()


def _store(on_host: Any, folder: Path) -> str:
    data = raw_bytes(on_host)
    name = f"{hashlib.sha256(data).hexdigest()[:32]}.bin"
    if not (folder / name).exists():
        write_atomically(folder / name, data)
    return name


def _view(tensor: Any, argument: Any, storage: int) -> Tensor:
    return Tensor(
        storage=storage,
        offset=tensor.storage_offset(),
        shape=tuple(tensor.shape),
        strides=tuple(tensor.stride()),
        dtype=pointee(tensor),
        itemsize=tensor.element_size(),
        pointee=None if argument is tensor else pointee(argument),
    )


def pointee(argument: Any) -> str:
    """The name of a tensor argument's type."""
    return str(argument.dtype).removeprefix("torch.")


def symbol(jit: Any) -> str:
    """The name of the compiled kernel."""
    try:
        name = str(jit.repr(None))
    except Exception:  # A custom `repr` that needs the specialization, which only compiling gives.
        name = ""
    # Later Tritons give a nested function's whole path, which is no symbol.
    return name if name.isidentifier() else str(jit.fn.__name__)
