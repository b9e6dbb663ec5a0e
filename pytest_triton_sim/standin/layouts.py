"""Predicts the layouts of an operator's results without computing them, on torch's meta device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from pytest_triton_sim.standin import memory, operators, storages
from pytest_triton_sim.standin.limits import LIMITS

#: Predictions are cached, and a driver with ever new shapes must not fill the memory with them.
_MAX_REMEMBERED = 20_000
_NATIVE = torch._C._VariableFunctions  # Without the stand-in's translation of devices.
_remembered: dict[object, Prediction | None] = {}


@dataclass(frozen=True, slots=True)
class Layout:
    """How a tensor lies in its storage."""

    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    #: In elements, as the strides are.
    offset: int
    #: The bytes of the whole storage.
    size: int

    @classmethod
    def of(cls, tensor: Any) -> Layout:
        place = tensor.storage_offset(), tensor.untyped_storage().nbytes()
        return cls(tensor.dtype, tensor.shape, tensor.stride(), *place)

    def over(self, storage: Any) -> Any:
        """A tensor with this layout on a given storage."""
        blank = _NATIVE.empty(0, dtype=self.dtype, device="cpu")
        return blank.set_(storage, self.offset, self.shape, self.strides)

    def zeros(self) -> Any:
        """A tensor of zeros that takes no memory, if it is large."""
        if self.size < LIMITS.lazy_bytes:
            flat = _NATIVE.zeros(self.size // self.dtype.itemsize, dtype=self.dtype, device="cpu")
        else:
            flat = _NATIVE.frombuffer(memory.map_zeros(self.size), dtype=self.dtype)
            storages.state_of(flat).is_lazily_mapped = True
        return flat.as_strided_(self.shape, self.strides, self.offset)


@dataclass(frozen=True)
class Prediction:
    """A result, with a `Layout` for each new tensor and a number for each argument's tensor."""

    result: Any


def predict(operator: Any, args: Any, kwargs: dict[str, Any]) -> Prediction | None:
    """The operator's result, or None if that depends on values or is not made of plain tensors."""
    try:
        key = operator, torch.get_default_dtype(), _key(args), _key([*kwargs.items()])
        if key not in _remembered:
            if len(_remembered) > _MAX_REMEMBERED:
                _remembered.clear()
            _remembered[key] = _on_meta(operator, args, kwargs)
        return _remembered[key]
    except TypeError:
        return None


def _key(value: Any) -> object:
    """All that a result's layout may depend on. Raises `TypeError` for an unusual tensor."""
    if isinstance(value, torch.Tensor):
        if not operators.is_plain(value) or value.is_conj() or value.is_neg():
            raise TypeError
        return value.dtype, value.shape, value.stride()
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    return None if isinstance(value, torch._C.Generator) else (type(value), value)


def _on_meta(operator: Any, args: Any, kwargs: dict[str, Any]) -> Prediction | None:
    if str(kwargs.get("device") or "cpu") != "cpu":
        return None
    twins: list[Any] = []

    def twin(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return None  # A generator.
        layout = value.shape, value.stride()
        twins.append(_NATIVE.empty_strided(*layout, dtype=value.dtype, device="meta"))
        return twins[-1]

    def described(value: Any) -> Layout | int:
        for number, given in enumerate(twins):
            if value is given:
                return number
            if torch._C._is_alias_of(value, given):
                raise TypeError
        if not isinstance(value, torch.Tensor) or value.layout is not torch.strided:
            raise TypeError
        return Layout.of(value)

    args, kwargs = operators.replaced((args, kwargs), (torch.Tensor, torch._C.Generator), twin)
    if operators.traits(operator).takes_device:
        kwargs["device"] = "meta"
    shapes = [each.shape for each in twins]
    try:
        result = operator(*args, **kwargs)
        if shapes != [each.shape for each in twins]:
            return None
        return Prediction(operators.replaced(result, (torch.Tensor, int, float), described))
    except Exception:  # If the call is wrong, computing it will say so.
        return None
