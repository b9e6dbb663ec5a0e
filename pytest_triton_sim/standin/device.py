"""Shows user code an NPU device, and torch a CPU one."""

from __future__ import annotations

import functools
import inspect
import random
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.standin import callers

#: Besides torch's own list of the functions that take `device=`.
_MORE_FACTORIES = (
    *("empty_like", "full_like", "ones_like", "rand_like", "randint_like", "randn_like"),
    *("zeros_like", "normal", "frombuffer", "set_default_device"),
)
_TENSOR_METHODS = (
    "to",
    "new_empty",
    "new_empty_strided",
    "new_full",
    "new_ones",
    "new_tensor",
    "new_zeros",
)
_AUTOCAST_FUNCTIONS = (
    *("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype"),
)


class NpuDevice(str):
    """The device that users see. As a string it is "cpu", which torch's native code reads."""

    __slots__ = ()
    type = "npu"
    index = 0  # type: ignore[assignment]

    def __new__(cls) -> NpuDevice:
        return super().__new__(cls, "cpu")

    def __str__(self) -> str:
        return "npu:0"

    def __repr__(self) -> str:
        return "device(type='npu', index=0)"

    def __format__(self, specification: str) -> str:
        return format("npu:0", specification)

    def __eq__(self, other: object) -> bool:
        return names_npu(other)

    def __ne__(self, other: object) -> bool:
        return not names_npu(other)

    def __hash__(self) -> int:
        return hash("npu:0")

    def __reduce__(self) -> tuple[Any, ...]:
        return NpuDevice, ()

    def __enter__(self) -> NpuDevice:
        defaults.append(True)
        return self

    def __exit__(self, *exception: object) -> None:
        defaults.pop()


NPU = NpuDevice()
_NPU_NAMES = {"npu"}
#: Whether the NPU is torch's default device: at first, and in each `with` of a device since.
defaults = [False]


def factories(torch: Any) -> list[str]:
    """The names of torch's functions that take `device=`."""
    from torch.utils._device import _device_constructors

    names = {function.__name__ for function in _device_constructors()}
    return [name for name in (*names, *_MORE_FACTORIES) if hasattr(torch, name)]


def install(torch: Any) -> None:
    for name in (*factories(torch), *filter(vars(torch).get, _AUTOCAST_FUNCTIONS)):
        _translate(torch, name)
    for name in _TENSOR_METHODS:
        _translate(torch.Tensor, name)
    _translate(torch.nn.Module, "to")
    _translate(torch.amp.autocast, "__init__")
    for name in ("custom_fwd", "custom_bwd", "is_autocast_available"):
        _translate(torch.amp, name)
    _add_tensor_members(torch)
    torch.device = _device_class(torch.device)
    torch.Generator = _generator_class(torch.Generator)
    torch.nn.Module.npu = lambda self, device=None: self


def take_over_cuda(torch: Any) -> None:
    """What importing `transfer_to_npu` does: code written for a GPU gets the NPU."""
    _NPU_NAMES.add("cuda")
    torch.Tensor.cuda = torch.Tensor.npu
    torch.Tensor.is_cuda = property(lambda self: not caller_is_torch())
    torch.nn.Module.cuda = torch.nn.Module.npu
    for name, member in vars(torch.npu).items():
        real = None if name.startswith("_") else getattr(torch.cuda, name, None)
        if inspect.isfunction(real):
            setattr(torch.cuda, name, _unless_torch_asks(member, real))
    torch.cuda.Event, torch.cuda.Stream = torch.npu.Event, torch.npu.Stream
    torch.cuda.device = torch.npu.device


def take_over_accelerator(torch: Any) -> None:
    """Makes the NPU the device of `torch.accelerator`, as torch_npu does."""
    renamed = {"current_device_index": "current_device", "set_device_index": "set_device"}
    renamed |= {"device_index": "device", "get_memory_info": "mem_get_info"}
    members = vars(torch.npu) | {"current_accelerator": lambda *args, **kwargs: NPU}
    for name in getattr(getattr(torch, "accelerator", None), "__all__", ()):
        if ours := members.get(renamed.get(name, name)):
            real = getattr(torch.accelerator, name)
            setattr(torch.accelerator, name, _unless_torch_asks(ours, real))


def _unless_torch_asks(ours: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: (real if caller_is_torch() else ours)(*args, **kwargs)


def names_npu(value: object) -> bool:
    return isinstance(value, NpuDevice) or (
        type(value) is str and value.split(":")[0] in _NPU_NAMES
    )


def caller_is_torch() -> bool:
    """Whether torch itself called the function that asks."""
    return callers.package_of(callers.direct(2).f_globals) == "torch"


def _translated(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def on_cpu(*args: Any, **kwargs: Any) -> Any:
        for key in ("device", "device_type"):
            if names_npu(kwargs.get(key)) or type(kwargs.get(key)) is int:
                kwargs[key] = "cpu"
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        return function(*("cpu" if names_npu(value) else value for value in args), **kwargs)

    return on_cpu


def _translate(owner: Any, name: str) -> None:
    setattr(owner, name, _translated(getattr(owner, name)))


def _add_tensor_members(torch: Any) -> None:
    real_device = torch.Tensor.device.__get__

    def device(tensor: Any) -> Any:
        real = real_device(tensor)
        return real if real.type != "cpu" or caller_is_torch() else NPU

    tensor = torch.Tensor
    tensor.device = property(device)
    tensor.is_npu = property(lambda self: True)
    tensor.get_device = lambda self: -1 if caller_is_torch() else 0
    tensor.npu = tensor.pin_memory = lambda self, *args, **kwargs: self
    tensor.record_stream = lambda self, stream: None


def _device_class(real: Any) -> type:
    """A class that passes for `torch.device`, which cannot be subclassed."""

    class DeviceMeta(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            kind = args[0] if args else kwargs.get("type", kwargs.get("device"))
            if names_npu(kind) or type(kind) is int:
                return real("cpu") if caller_is_torch() else NPU
            return real(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real) or (value is NPU and not caller_is_torch())

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is real

        def __hash__(cls) -> int:
            return hash(real)

    return DeviceMeta("device", (), {"__module__": "torch"})


def _generator_class(real: Any) -> type:
    class Seeded(real):  # type: ignore[misc]
        def seed(self) -> int:
            """Takes its seed from Python, where the driver's process makes that repeatable."""
            self.manual_seed(value := random.SystemRandom().getrandbits(63))
            return value

    class GeneratorMeta(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return _translated(Seeded)(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real)

    return GeneratorMeta("Generator", (real,), {"__module__": "torch._C"})
