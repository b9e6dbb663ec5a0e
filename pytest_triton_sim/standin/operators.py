"""What torch's operators do to their arguments, and how the stand-in computes them."""

from __future__ import annotations

import contextlib
import functools
import gc
import re
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from pytest_triton_sim.standin.limits import LIMITS
from pytest_triton_sim.standin.storages import state_of

UNINITIALIZED = (
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "empty_permuted",
)
_ZEROS = ("zeros", "zeros_like", "new_zeros")
#: The factors of each product are its last two tensors.
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm")
#: Besides those that torch calls views.
_LAYOUT_ONLY = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "is_same_size")
_ORDINARY = (torch.Tensor, torch.nn.Parameter)
#: Whether a tensor is a wrapper that `torch.func` has put around the real one.
_IS_TRANSFORMED = torch._C._functorch.is_functorch_wrapped_tensor
#: Norms update these arguments in place, though their schemas do not say so.
_STATISTICS = ("running_mean", "running_var")
#: After their result, these give a mean and a deviation for the backward pass. An NPU keeps those
#: in float32, and the CPU in the input's type.
_NORMS = ("native_layer_norm", "native_group_norm", "native_batch_norm", "_native_batch_norm_legit")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
#: Whether operators on 16-bit floats are computed again in float32, which takes twice as long.
sums_in_float32 = [False]


@dataclass(frozen=True)
class Traits:
    """What the stand-in needs to know about one of torch's operators."""

    #: Its name in `aten`, such as `add_`. It is empty for a library's operator.
    name: str
    #: Whether it uses its inputs' values, and not only their shapes as `zeros_like` does.
    reads_values: bool
    #: The positions and keywords of the arguments that it changes.
    written: tuple[int | str, ...]
    #: Whether it touches no values, as a view does.
    is_layout_only: bool
    #: Whether it gives zeros. On the stand-in, `empty` does too.
    makes_zeros: bool
    is_random: bool
    #: Whether all that it does is to raise or not, as when a matrix is singular.
    is_check: bool
    #: Whether it only calls other operators.
    is_composite: bool
    #: Whether a library has implemented it in Python.
    is_python: bool
    takes_device: bool


@functools.cache
def traits(operator: Any) -> Traits:
    name = str(operator.overloadpacket.__name__) if operator.namespace == "aten" else ""
    arguments = operator._schema.arguments
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags or name in _LAYOUT_ONLY
    registered = "" if name else torch._C._dispatch_dump(operator.name())
    return Traits(
        name=name,
        reads_values=not (name.endswith("_like") or name.startswith("new_")),
        written=tuple(
            each.name if each.kwarg_only else at
            for at, each in enumerate(arguments)
            if (each.alias_info and each.alias_info.is_write)
            or (each.name in _STATISTICS and "backward" not in name)
        ),
        is_layout_only=bool(name) and is_view and not name.startswith("resize"),
        makes_zeros=name in (*UNINITIALIZED, *_ZEROS),
        is_random=torch.Tag.nondeterministic_seeded in operator.tags,
        is_check=bool(name) and not (operator._schema.returns or operator._schema.is_mutable),
        is_composite=_has_kernel(operator, _COMPOSITE)
        and not _has_kernel(operator, torch._C.DispatchKey.CPU),
        is_python=bool(
            re.search(r"(?m)^(CPU|CompositeEx)\S*: registered at \S*(\.py|null):", registered)
        ),
        takes_device=any(each.name == "device" and each.kwarg_only for each in arguments),
    )


def _has_kernel(operator: Any, key: Any) -> bool:
    name = operator.name()
    return bool(
        torch._C._dispatch_has_kernel(name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)
    )


def is_plain(value: Any) -> bool:
    """Whether a value is a tensor whose elements lie in its own storage, on the CPU."""
    return is_dense(value) and value.is_cpu


def is_dense(value: Any) -> bool:
    """Whether a value is a tensor whose elements lie in its own storage."""
    if type(value) not in _ORDINARY and (not isinstance(value, torch.Tensor) or wraps(type(value))):
        return False
    return value.layout is torch.strided and not value.is_nested and not _IS_TRANSFORMED(value)


def wraps(kind: Any) -> bool:
    """Whether a subclass of tensors carries out operators itself, on tensors that it holds."""
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    """The ordinary tensors among some arguments or results."""
    for value in values:
        if is_plain(value):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def tensors_within(value: Any, depth: int) -> Iterator[Any]:
    """The dense tensors that a value is or holds, in containers, attributes and closures."""
    if is_dense(value):
        yield value
    elif isinstance(value, torch.nn.Module):
        yield from filter(is_dense, (*value.parameters(), *value.buffers(), *vars(value).values()))
    elif depth and not isinstance(value, type | types.ModuleType):
        for part in _parts(value):
            yield from tensors_within(part, depth - 1)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, list | tuple | dict):
        return value.values() if isinstance(value, dict) else value
    if isinstance(value, types.FunctionType):
        return gc.get_referents(*value.__closure__ or ())
    if hasattr(type(value), "__slots__") or isinstance(value, functools.partial):
        return gc.get_referents(value)
    return list(getattr(value, "__dict__", {}).values())


def written_by(operator: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if not (places := traits(operator).written):
        return []
    given: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
    return list(tensors_in(map(given.get, places)))


def replaced(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """Arguments or results, with each of a `kind` changed."""
    if type(value) not in (list, tuple, dict):
        return change(value) if isinstance(value, kind) else value
    if type(value) is dict:
        return {key: replaced(each, kind, change) for key, each in value.items()}
    return type(value)([replaced(each, kind, change) for each in value])


def product_macs(operator: Any, args: Any) -> int:
    """The multiply-adds of a matrix product, and 0 for any other operator."""
    if traits(operator).name in _PRODUCTS and operator._overloadname == "default":
        return int(args[-2].numel() * args[-1].shape[-1])
    return 0


def draw_seed(kwargs: dict[str, Any]) -> int:
    """Takes a seed for a large random operator from its generator, so that it can run later."""
    draw = torch.ops.aten.scalar_tensor(0, dtype=torch.int64)
    return int(draw.random_(generator=kwargs.get("generator")).item())


@contextlib.contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    with torch.random.fork_rng([], enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        yield


def compute_seeded(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs a large random operator now, and gives the values that it would give if deferred."""
    with seeded(draw_seed(kwargs)):
        return compute(operator, *replaced((args, kwargs), torch._C.Generator, lambda _: None))


def compute(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs an operator. Fresh memory is zeroed, which keeps recordings repeatable."""
    name = traits(operator).name
    if name in UNINITIALIZED:
        fresh = operator(*args, **kwargs)
        if not fresh.is_meta and not fresh.is_sparse:
            fresh.untyped_storage().fill_(0)
        return fresh
    if macs := product_macs(operator, args):
        left, right = args[-2:]
        if macs > LIMITS.product_macs:
            return left.new_zeros((*left.shape[:-1], right.shape[-1]))
        if left.dtype.is_floating_point and left.element_size() < 4:  # Slow on most CPUs.
            return operator(*(tensor.float() for tensor in args), **kwargs).to(left.dtype)
    if sums_in_float32[0] and _may_sum_narrow_floats(operator, args):
        return _in_float32(operator, args, kwargs)
    if name == "histc" and not args[0].dtype.is_floating_point:  # The CPU lacks this one.
        return operator(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
    return operator(*args, **kwargs)


def _may_sum_narrow_floats(operator: Any, args: Any) -> bool:
    own = traits(operator)
    is_plain = own.name and own.reads_values and not (own.written or own.is_random)
    is_narrow = any(x.dtype in (torch.float16, torch.bfloat16) for x in tensors_in(args))
    return bool(is_plain) and is_narrow and torch.Tag.pointwise not in operator.tags


def _in_float32(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Rounds only the results, as an NPU does. The CPU adds up some losses in 16 bits."""

    def widened(tensor: Any) -> Any:
        if (unrounded := state_of(tensor).unrounded) is not None:
            return unrounded.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor

    result = operator(*args, **kwargs)
    if not any(isinstance(each, torch.dtype) for each in (*args, *kwargs.values())):
        exact = operator(*replaced(args, torch.Tensor, widened), **kwargs)
        for own, better in zip(tensors_in([result]), tensors_in([exact]), strict=True):
            if own.shape == better.shape:  # A workspace may differ.
                own.copy_(better)
        if traits(operator).name in _NORMS:
            for statistic, better in zip(result[1:], exact[1:], strict=True):
                state_of(statistic).unrounded = better
    return result
