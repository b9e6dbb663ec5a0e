"""Makes a task's inputs at other sizes, whether it writes those as literals or as variables."""

from __future__ import annotations

import ast
import contextlib
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from pytest_triton_sim.diagnosis.rules import MAX_PROGRAMS
from pytest_triton_sim.recording.policy.shrinking import Sizes
from pytest_triton_sim.standin import operators

#: A smaller number among a model's arguments is more likely an axis, a stride or a window.
_LEAST_SIZE = 9


def resizing(sizes: Sizes) -> contextlib.AbstractContextManager[object]:
    """A context in which torch's operators get the new sizes in place of the old."""
    return _Resizing(dict(sizes)) if sizes else contextlib.nullcontext()


def resized(arguments: Any, sizes: Sizes) -> Any:
    """A model's arguments, with the new size in place of each number that is an old one."""
    return _replaced(arguments, {old: new for old, new in sizes if old >= _LEAST_SIZE})


class GridLimit(ast.NodeTransformer):
    """Gives a module another figure for the most programs that a device takes.

    Many operators have a path for inputs that need more. Small inputs then take that path too.
    """

    def __init__(self, programs: int) -> None:
        self._programs = programs

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        if type(node.value) is int and node.value == MAX_PROGRAMS:
            return ast.copy_location(ast.Constant(self._programs), node)
        return node


def _replaced(arguments: Any, sizes: dict[int, int]) -> Any:
    if not sizes:
        return arguments
    return operators.replaced(arguments, int, lambda number: sizes.get(number, number))


class _Resizing(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, sizes: dict[int, int]) -> None:
        super().__init__()
        self._sizes = sizes

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Else torch imports dynamo, which takes seconds.

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # Other operators take their sizes from their inputs, which have the new ones already.
        is_factory = not any(True for _ in operators.tensors_in(args))
        if is_factory or operators.traits(operator).is_layout_only:
            args = _replaced(args, self._sizes)
        return operator(*args, **(kwargs or {}))
