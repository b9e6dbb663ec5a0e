"""All that the plugin knows about a storage, which is the memory behind a tensor and its views.

The state is kept on torch's storage object, so it lasts exactly as long as that memory.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_triton_sim.model import EmptyStorage

#: Why a value is not the true one. No storage is tainted by `time`, which is for clocks.
Taint = Literal["skipped", "costly", "native", "made-up", "time"]
_ATTRIBUTE = "_triton_sim_state"
_identities = itertools.count()


@dataclass(eq=False, slots=True)
class StorageState:
    #: Tells it from every other storage of this process. An address is reused, and this is not.
    identity: int = field(default_factory=_identities.__next__)
    #: Why nobody computed its values, if that is so. See `taint.py`.
    taint: Taint | None = None
    #: What it holds or should hold, if deferred operators know that: a `deferred.Contents`.
    contents: Any = None
    #: Whether its bytes do not hold those contents yet.
    is_stale: bool = False
    #: Whether its bytes are pages that the stand-in has mapped itself. See `memory.py`.
    is_lazily_mapped: bool = False
    #: Whether its bytes were handed to other code, such as numpy, which may use them at any time.
    is_exported: bool = False
    #: Whether it would be on the NPU, and not on the host. See `transfers.py`.
    is_on_device: bool = False
    #: If `torch.empty` made it: the number of that step, and what has written it since.
    empty: tuple[int, EmptyStorage] | None = None
    #: Whether the function that called `torch.empty` was given no tensor, as an operator would be.
    is_drivers_own: bool = False
    #: While verifying: the kernels' outputs that it was computed from, and the roundings to narrow
    #: floats that it has been through. See `results.py` and `rounding.py` in `recording/child/`.
    origins: frozenset[Any] = frozenset()
    roundings: int = 0
    #: For a statistic that a norm has saved in 16 bits: the same in float32. See `operators.py`.
    unrounded: Any = None


def state_of(tensor: Any) -> StorageState:
    """The state of a tensor's storage. All views of that storage share it."""
    attributes = vars(tensor.untyped_storage())
    state: StorageState | None = attributes.get(_ATTRIBUTE)
    if state is None:
        state = attributes.setdefault(_ATTRIBUTE, StorageState())
    return state


def is_shared(tensor: Any) -> bool:
    """Whether other code, such as numpy, can reach a tensor's bytes."""
    state = state_of(tensor)
    # torch cannot resize memory that it has borrowed, whether from the stand-in or from others.
    is_borrowed = not state.is_lazily_mapped and not tensor.untyped_storage().resizable()
    return state.is_exported or is_borrowed


def tensors_in(argument: Any) -> list[Any]:
    """The tensors that a kernel's argument holds, if it is a tuple or a tensor descriptor."""
    if isinstance(argument, list | tuple):
        return [tensor for member in argument for tensor in tensors_in(member)]
    tensor = getattr(argument, "base", argument)
    return [tensor] if hasattr(tensor, "untyped_storage") else []
