"""Puts off torch's operators on large tensors until their values are needed, which is seldom.

A deferred operator returns tensors of the right layout at once. Their storages are *stale*: they
take no memory, and remember the `Contents` that they should hold. `fill` computes those.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from pytest_triton_sim.standin import layouts, operators, taint
from pytest_triton_sim.standin.layouts import Layout
from pytest_triton_sim.standin.limits import LIMITS
from pytest_triton_sim.standin.storages import is_shared, state_of


@dataclass(eq=False, slots=True)
class _Operation:
    """A deferred call of an operator. Once it has run, it lets go of its inputs."""

    operator: Any = None
    #: Its arguments and keywords, with an `_Argument` for each tensor.
    arguments: Any = None
    #: The distinct contents that those tensors had.
    inputs: list[Contents] = field(default_factory=list)
    #: The layout of each new tensor that it returns.
    made: list[Layout] = field(default_factory=list)
    #: The inputs that it changes in place.
    written: list[Contents] = field(default_factory=list)
    work: int = 0
    #: The work of the longest chain of operations that ends in this one.
    chain: int = 0
    #: The seed that a random operator drew when it was called.
    seed: int | None = None
    #: torch's default when it was called.
    default_dtype: Any = None
    #: Once it has run: a storage for each of `made`, and then for each of `written`.
    results: list[Any] | None = None


@dataclass(eq=False, slots=True)
class Contents:
    """One version of a storage's bytes. It never changes, though the storage may."""

    operation: _Operation
    #: Which of the operation's results it is.
    index: int = 0
    #: How many operations take it as an input.
    readers: int = 0

    @property
    def storage(self) -> Any:
        assert self.operation.results is not None
        return self.operation.results[self.index]


@dataclass(frozen=True, slots=True)
class _Argument:
    contents: Contents
    layout: Layout


#: Stands for all values that would take too much work, so that long loops keep no history.
_OUT_OF_REACH = Contents(_Operation(work=LIMITS.steering_work + 1, chain=LIMITS.steering_work + 1))


def is_stale(tensor: Any) -> bool:
    return state_of(tensor).is_stale


def overwritten(tensor: Any) -> None:
    """Notes that a tensor's storage is changed directly, so that its bytes are all that counts."""
    state = state_of(tensor)
    state.contents, state.is_stale = None, False


def defer(
    operator: Any, args: Any, kwargs: dict[str, Any], predicted: layouts.Prediction, tainted: bool
) -> Any:
    """The operator's result, without its values. The caller marks it, if it is `tainted`."""
    traits = operators.traits(operator)
    given = list(operators.tensors_in((*args, *kwargs.values())))
    operation, made = _Operation(operator, default_dtype=torch.get_default_dtype()), []
    if traits.is_random:
        operation.seed = operators.draw_seed(kwargs)

    def make(each: Layout | int) -> Any:
        if isinstance(each, int):
            return given[each]
        operation.made.append(each)
        made.append(each.zeros())
        return made[-1]

    result = operators.replaced(predicted.result, (Layout, int), make)
    written = {t.untyped_storage()._cdata: t for t in operators.written_by(operator, args, kwargs)}
    outputs = [*made, *written.values()]
    if traits.makes_zeros and not written:
        for tensor in outputs:
            _hold(tensor, _constant(tensor, 0), is_stale=False)
        return result
    if tainted and all(map(_holds_many_floats, outputs)):
        # Ones are as good as any other values that nobody computed, and safe to divide by.
        for tensor in outputs:
            _hold(tensor, _constant(tensor, 1), is_stale=True)
        return result

    operation.work = LIMITS.work_per_call + sum(each.numel() for each in (*given, *made))
    operation.work += operators.product_macs(operator, args) // LIMITS.macs_per_element
    read = given if traits.reads_values else []
    operation.chain = operation.work + max(map(_chain, read), default=0)
    if operation.chain > LIMITS.steering_work:
        for tensor in outputs:
            _hold(tensor, _OUT_OF_REACH, is_stale=True)
        return result

    def argument(value: Any) -> _Argument | None:
        if not isinstance(value, torch.Tensor):
            return None  # A generator, whose place the seed takes.
        contents = _contents_of(value) if traits.reads_values else _constant(value, 0)
        if contents not in operation.inputs:
            operation.inputs.append(contents)
            contents.readers += 1
        return _Argument(contents, Layout.of(value))

    kinds = torch.Tensor, torch._C.Generator
    operation.arguments = operators.replaced((args, kwargs), kinds, argument)
    operation.written = list(map(_contents_of, written.values()))
    for index, tensor in enumerate(outputs):
        _hold(tensor, Contents(operation, index), is_stale=True)
    return result


def fill(tensor: Any, budget: float) -> bool:
    """Gives a tensor its values, unless that takes work on more than `budget` elements."""
    state = state_of(tensor)
    if not state.is_stale:
        return True
    contents: Contents = state.contents
    pending = _pending(contents.operation, budget)
    if pending is None:
        return False
    memory = tensor.untyped_storage()
    with plain_torch():
        while pending:
            _run(pending.pop())
        memory.copy_(contents.storage)
    state.is_stale = False
    return True


def fill_or_taint(tensor: Any, budget: float) -> None:
    if not fill(tensor, budget):
        taint.mark(tensor, "costly")


def _chain(tensor: Any) -> int:
    contents: Contents | None = state_of(tensor).contents
    return contents.operation.chain if contents and contents.operation.results is None else 0


def _holds_many_floats(tensor: Any) -> bool:
    elements = tensor.untyped_storage().nbytes() // tensor.element_size()
    return bool(tensor.dtype.is_floating_point and elements >= LIMITS.large_elements)


def _hold(tensor: Any, contents: Contents, is_stale: bool) -> None:
    state = state_of(tensor)
    state.contents, state.is_stale = contents, is_stale


def _constant(tensor: Any, value: int) -> Contents:
    """The contents of a storage like this tensor's, all of one value."""
    size = tensor.untyped_storage().nbytes()
    count = math.ceil(size / tensor.element_size())
    call = ([count], value), {"dtype": tensor.dtype}
    made = [Layout(tensor.dtype, (count,), (1,), 0, size)]
    return Contents(_Operation(torch.ops.aten.full.default, call, made=made, work=count))


def _contents_of(tensor: Any) -> Contents:
    """What a storage holds now. Real bytes are copied, as they may change before they are used."""
    contents: Contents | None = state_of(tensor).contents
    if contents is None:
        contents = Contents(_Operation(results=[tensor.untyped_storage().clone()]))
        if not is_shared(tensor):
            _hold(tensor, contents, is_stale=False)
    return contents


def _pending(last: _Operation, budget: float) -> list[_Operation] | None:
    """The operations that `last` needs, each before its inputs; None if they are over budget."""
    order, seen, stack = [], set(), [(last, False)]
    while stack:
        operation, is_ready = stack.pop()
        if is_ready:
            order.append(operation)
        elif operation.results is None and operation not in seen:
            seen.add(operation)
            budget -= operation.work
            if budget < 0:
                return None
            stack += [(operation, True), *((each.operation, False) for each in operation.inputs)]
    return order[::-1]


def _run(operation: _Operation) -> None:
    # A version that nothing else reads may be changed in place.
    own = {c: c.storage if c.readers == 1 else c.storage.clone() for c in operation.written}

    def tensor(argument: _Argument) -> Any:
        return argument.layout.over(own.get(argument.contents, argument.contents.storage))

    args, kwargs = operators.replaced(operation.arguments, _Argument, tensor)
    outer = torch.get_default_dtype()
    torch.set_default_dtype(operation.default_dtype or outer)
    try:
        with operators.seeded(operation.seed):
            result = operators.compute(operation.operator, args, kwargs)
    finally:
        torch.set_default_dtype(outer)
    changed = {storage._cdata for storage in own.values()}
    new = [t for t in operators.tensors_in([result]) if t.untyped_storage()._cdata not in changed]
    laid_out = map(_as_predicted, new, operation.made)
    operation.results = [*(each.untyped_storage() for each in laid_out), *own.values()]
    operation.arguments, operation.inputs, operation.written = None, [], []


def _as_predicted(tensor: Any, layout: Layout) -> Any:
    if Layout.of(tensor) == layout:
        return tensor
    # The CPU leaves empty what nothing will read, such as a norm's statistics in evaluation.
    return layout.zeros().copy_(tensor) if tensor.numel() else layout.zeros()


@contextlib.contextmanager
def plain_torch() -> Iterator[None]:
    """Turns off whatever the driver has on now, as the deferred calls have been through theirs."""
    with (
        _disable_current_modes(),
        torch._C._DisableAutocast(),
        torch._C._DisableFuncTorch(),
        torch._C.DisableTorchFunction(),
    ):
        yield
