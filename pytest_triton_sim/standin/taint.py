"""Tracks tainted tensors, whose values nobody computed, through torch's operators.

A skipped launch is their usual source. The same watch keeps recordings repeatable, by zeroing
fresh memory, and affordable, by skipping the huge matrix products of reference code. It also hands
operators to their NPU overrides.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_triton_sim.standin import overrides

_TAINTED = "_triton_sim_tainted"
_UNINITIALIZED = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
#: The factors of each product are its last two tensors.
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm")
MAX_PRODUCT_MACS = 2**31
_ELEMENTS_PER_CALL = 10_000
_allowance = [math.inf]


def is_tainted(tensor: Any) -> bool:
    return getattr(tensor.untyped_storage(), _TAINTED, False)


def mark(tensor: Any) -> None:
    setattr(tensor.untyped_storage(), _TAINTED, True)


@contextlib.contextmanager
def budget(elements: int) -> Iterator[None]:
    """Stop torch after this much work. Unlike a clock, it stops at the same place every time."""
    _allowance[0] = elements
    try:
        yield
    finally:
        _allowance[0] = math.inf


def watch() -> Any:
    """A context manager that spreads taint. It holds in `backward`, but not in drivers' threads."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    def dense(values: Iterable[Any]) -> Iterator[Any]:
        for value in values:
            if isinstance(value, list | tuple):
                yield from dense(value)
            elif (
                type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout is torch.strided
            ):
                yield value

    class Watch(TorchDispatchMode):  # type: ignore[misc]
        in_override = False

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # Else torch imports dynamo, which takes seconds.

        def __torch_dispatch__(
            self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            name, copies_values = _traits(operator)
            # What an override asks of torch itself is computed, so that it has real values.
            if not (self.in_override and name) and (override := overrides.find(operator)):
                outer, self.in_override = self.in_override, True
                try:
                    with self:
                        return override(*args, **kwargs)
                finally:
                    self.in_override = outer
            if _allowance[0] < math.inf:
                _allowance[0] -= _ELEMENTS_PER_CALL + sum(each.numel() for each in dense(args))
                if _allowance[0] < 0:
                    raise TimeoutError("over the budget of work")
            result = _compute(name, operator, args, kwargs)
            if copies_values and any(map(is_tainted, dense((*args, *kwargs.values())))):
                for tensor in dense((result,)):
                    mark(tensor)
            return result

    return Watch()


@functools.cache
def _traits(operator: Any) -> tuple[str, bool]:
    name = str(operator.overloadpacket.__name__) if operator.namespace == "aten" else ""
    return name, not (name.endswith("_like") or name.startswith("new_"))


def _compute(name: str, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if name in _UNINITIALIZED:
        fresh = operator(*args, **kwargs)
        if not fresh.is_meta and not fresh.is_sparse:
            fresh.untyped_storage().fill_(0)
        return fresh
    if name in _PRODUCTS and operator._overloadname == "default":
        left, right = args[-2:]
        if left.numel() * right.shape[-1] > MAX_PRODUCT_MACS:
            skipped = left.new_zeros((*left.shape[:-1], right.shape[-1]))
            mark(skipped)
            return skipped
        if left.dtype.is_floating_point and left.element_size() < 4:  # Slow on most CPUs.
            return operator(*(tensor.float() for tensor in args), **kwargs).to(left.dtype)
    if name == "histc" and not args[0].dtype.is_floating_point:  # The CPU lacks this one.
        return operator(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
    return operator(*args, **kwargs)
