"""Makes torch's sorts break ties in a chosen way. The CPU's own way is arbitrary."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_ATEN = torch.ops.aten


class OrderedTies(TorchDispatchMode):  # type: ignore[misc]
    """While it is entered, the first of equal elements comes first, or else the last does."""

    def __init__(self, last_first: bool = False) -> None:
        super().__init__()
        self._last_first = last_first
        #: Whether anything was sorted.
        self.has_sorted = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Else torch imports dynamo, which takes seconds.

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_sort = operator in (_ATEN.topk.default, _ATEN.sort.default, _ATEN.sort.stable)
        if not is_sort or not args[0].dim():
            return operator(*args, **kwargs)
        names = (each.name for each in operator._schema.arguments)
        given = dict(zip(names, args, strict=False)) | kwargs
        tensor, axis = given["self"], given.get("dim", -1)
        descending = given.get("largest", True) if "k" in given else given.get("descending", False)
        self.has_sorted, length = True, tensor.shape[axis]
        source = tensor.flip(axis) if self._last_first else tensor
        values, indices = source.sort(dim=axis, descending=descending, stable=True)
        indices = length - 1 - indices if self._last_first else indices
        kept = given.get("k", length)
        return tuple(each.narrow(axis, 0, kept).contiguous() for each in (values, indices))
