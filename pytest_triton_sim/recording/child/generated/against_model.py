"""Runs a `Model` on the CPU, and says whether its `ModelNew` gave the same results."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.child import rounding
from pytest_triton_sim.recording.child.generated import standard
from pytest_triton_sim.recording.child.generated.ties import OrderedTies
from pytest_triton_sim.recording.child.observer import ModelVerdict
from pytest_triton_sim.recording.child.seeds import reseed
from pytest_triton_sim.recording.policy.shrinking import Sizes
from pytest_triton_sim.standin import operators, taint

#: A result is as good as its reference if it is at most this many times as far from the exact one.
_AS_EXACT = 4
#: A reference that is further than this from the exact result is mostly rounding.
_MOSTLY_ROUNDING = 0.05
#: Ties explain this many times the differences that breaking them the other way makes.
_TIED = 2
#: The powers in which a size may enter a result, for so many sizes, and the error that may be left.
_POWERS, _MOST_SIZES, _AS_SCALED = (0, 1, -1, 0.5, -0.5), 3, 0.01
_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.float32: torch.float64}


class ModelCheck:
    """Make it before the `ModelNew` runs, as that may change its inputs and its buffers."""

    def __init__(
        self, build_model: Callable[[], Any], model_new: Any, arguments: Any, sizes: Sizes
    ) -> None:
        self._build_model, self._sizes = build_model, sizes
        self._first_ties = OrderedTies()
        self._state = {name: _copied(tensor) for name, tensor in state_of(model_new).items()}
        self._arguments = operators.replaced(list(arguments), torch.Tensor, _copied)
        self._is_from_floats = any(x.is_floating_point() for x in tensors_in(self._arguments))

    def judge(self, result: Any, inputs: Any, least_error: float = 0) -> ModelVerdict:
        """An output whose error as a whole is below `least_error` passes in any case."""
        outputs = _outputs(result, inputs)
        try:
            model, their_inputs = self._build_model(), self._inputs()
            other_state = next(self._unequal_state(model), None)
            expected = self._run(model, their_inputs)
        except (MemoryError, TimeoutError):
            raise
        except Exception as error:
            why = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            return ModelVerdict(outputs, doubt=Note("model-failed", {"why": why}))
        if cause := taint.first_of([*outputs, *expected]):
            return ModelVerdict(outputs, doubt=_note_on_uncomputed(cause))
        if len(outputs) != len(expected):
            counts = Note("model-outputs", {"own": len(outputs), "theirs": len(expected)})
            return ModelVerdict(outputs, counts)
        verdicts = []
        for number, output in enumerate(outputs):
            mismatch, doubt = self._judge_output(output, expected, number)
            is_numerical = mismatch is not None and mismatch.kind in standard.NUMERICAL
            if is_numerical and least_error and not output.is_complex():
                apart = standard.whole_error(_copied(output), expected[number])
                mismatch = None if apart < least_error else mismatch
            if mismatch and other_state:
                return ModelVerdict([output], Note("model-state", {"name": other_state}))
            if mismatch:
                which = f"output {number + 1}" if len(outputs) > 1 else "the output"
                named = replace(mismatch, figures=mismatch.figures | {"output": which})
                verdicts.append(ModelVerdict([output], named, doubt))
        doubt = Note("model-state-unused", {"name": other_state}) if other_state else None
        if doubt is None and not verdicts and _differ(inputs, their_inputs):
            doubt = Note("model-inputs")
        doubt = doubt or _if_types_differ(outputs, expected)
        passed = ModelVerdict(outputs, doubt=doubt)
        return min(verdicts, key=lambda verdict: verdict.doubt is not None, default=passed)

    def _judge_output(
        self, output: Any, every: list[Any], number: int
    ) -> tuple[Note | None, Note | None]:
        """How an output differs, if it does, and why that may be no fault."""
        actual, expected = _copied(output), every[number]
        mismatch = standard.find_mismatch(actual, expected, self._is_from_floats)
        if mismatch is None:
            often_off = None if expected.is_floating_point() else _if_often_off(actual, expected)
            return often_off, often_off
        again = self._run(self._build_model(), self._inputs(), seed=1)[number]
        if standard.find_mismatch(again, expected, is_from_floats=False):
            return mismatch, Note("model-random")
        if self._first_ties.has_sorted and mismatch.kind != "model-shape":
            other = self._run(
                self._build_model(), self._inputs(), ties=OrderedTies(last_first=True)
            )[number]
            if 0 < _count_unequal(actual, expected) <= _TIED * _count_unequal(other, expected):
                return mismatch, Note("model-ties")
        if mismatch.kind not in standard.NUMERICAL or expected.is_complex():
            return mismatch, None
        if mismatch.kind == "model-whole" and not expected.double().any():
            return mismatch, Note("model-only-rounding")
        if _is_scaled_as_sizes(actual, expected, self._sizes):
            return mismatch, Note("model-fixed-size")
        if (exact := self._exact(number)) is not None:
            error, reference_error = (standard.whole_error(x, exact) for x in (actual, expected))
            if reference_error > _MOSTLY_ROUNDING and error <= _AS_EXACT * reference_error:
                return mismatch, Note("model-only-rounding")
            if standard.find_mismatch(actual, exact.to(expected.dtype), True) is None:
                return None, None  # It is nearer to the truth than the CPU is.
            if error <= _AS_EXACT * reference_error:
                return mismatch, Note("model-rounding")
        error, explained = rounding.difference(actual, expected)
        return mismatch, Note("model-rounding") if error <= explained else None

    def _exact(self, number: int) -> Any:
        """An output of the `Model` in wider floats, unless it cannot run in those."""

        def widened(tensor: Any) -> Any:
            return tensor.to(_WIDER.get(tensor.dtype, tensor.dtype))

        with contextlib.suppress(Exception):
            model = self._build_model()
            model = model._apply(widened) if isinstance(model, torch.nn.Module) else model
            exact = self._run(model, self._inputs(widened))[number]
            return None if taint.is_tainted(exact) else exact
        return None

    def _inputs(self, change: Callable[[Any], Any] = lambda tensor: tensor) -> Any:
        return operators.replaced(self._arguments, torch.Tensor, lambda x: change(x.clone()))

    def _run(
        self, model: Any, inputs: Any, seed: int = 0, ties: OrderedTies | None = None
    ) -> list[Any]:
        reseed()
        torch.manual_seed(seed)
        with torch.no_grad(), ties or self._first_ties:
            return [each.cpu() for each in _outputs(model(*inputs), inputs)]

    def _unequal_state(self, model: Any) -> Iterator[str]:
        """Yields the names of the parameters and buffers that the two models start apart in."""
        for name, theirs in state_of(model).items():
            own = self._state.get(name)
            if own is None or own.shape != theirs.shape:
                continue
            if not torch.equal(own, theirs.cpu().to(own.dtype)):
                yield name


def _differ(inputs: Any, their_inputs: Any) -> bool:
    pairs = zip(map(_copied, tensors_in(inputs)), tensors_in(their_inputs), strict=False)
    return any(
        not torch.equal(own, theirs) and standard.find_mismatch(own, theirs, is_from_floats=True)
        for own, theirs in pairs
    )


def _if_types_differ(outputs: list[Any], expected: list[Any]) -> Note | None:
    """The standard compares only values, but a caller gets the type too."""
    for output, reference in zip(outputs, expected, strict=True):
        own, theirs = (str(each.dtype).removeprefix("torch.") for each in (output, reference))
        if own != theirs:
            return Note("model-type", {"own": own, "theirs": theirs})
    return None


def _is_scaled_as_sizes(actual: Any, expected: Any, sizes: Sizes) -> bool:
    """Whether an output is right but for a factor that would be 1 at the listed sizes."""
    actual, expected = actual.double(), expected.double()
    for powers in itertools.product(_POWERS, repeat=len(sizes[:_MOST_SIZES])):
        factor = math.prod((new / old) ** n for (old, new), n in zip(sizes, powers, strict=False))
        if factor != 1 and standard.whole_error(actual, expected * factor) < _AS_SCALED:
            return True
    return False


def _count_unequal(one: Any, other: Any) -> int:
    """The elements that differ by more than any rounding would."""
    if not other.is_floating_point():
        return int((one != other).sum())
    return int((~torch.isclose(one.double(), other.double(), _MOSTLY_ROUNDING, 0, True)).sum())


def _if_often_off(actual: Any, expected: Any) -> Note | None:
    """The standard lets every integer be off by one. An index that always is, is not right."""
    share = float((actual != expected).double().mean()) if actual.numel() else 0
    return Note("model-one-off", {"share": share}) if share > standard.MOST_OUTLIERS else None


def _note_on_uncomputed(cause: str) -> Note:
    if cause == "native":
        return Note("native-reference", {"names": ", ".join(taint.step.native_operators)})
    return Note("too-costly", {"kernel": "the Model"})


def state_of(model: Any) -> dict[str, Any]:
    if not isinstance(model, torch.nn.Module):
        return {}
    return dict([*model.named_parameters(), *model.named_buffers()])


def _outputs(result: Any, inputs: Any) -> list[Any]:
    """The tensors and numbers that a model has returned. If there are none, it works in place."""
    return list(tensors_in(result, with_numbers=True)) or list(tensors_in(inputs))


def tensors_in(value: Any, with_numbers: bool = False) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, int | float) and with_numbers:
        yield torch.tensor(value)
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each, with_numbers)


def _copied(tensor: Any) -> Any:
    return tensor.detach().cpu().clone()
