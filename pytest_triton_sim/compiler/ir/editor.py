"""Replaces operations in the text of a module, so that the compiler can be tried on the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pytest_triton_sim.compiler.ir.reader import Module, Op

#: Operations of these kinds do nothing but give their result.
_PURE = ("arith.", "math.", "tt.broadcast", "tt.expand_dims", "tt.splat", "tt.trans")


class Named(NamedTuple):
    """A value, as the text spells it and its type."""

    name: str
    type: str


def tensor_type(shape: Sequence[int], element: str) -> str:
    return f"tensor<{'x'.join(map(str, shape))}x{element}>" if shape else element


class Editor:
    """Collects replacements of operations that have one result and no region."""

    def __init__(self, module: Module) -> None:
        self._module = module
        #: The lines that stand in the place of each operation.
        self._lines: dict[Op, list[str]] = {}
        #: The module's own values that those lines use.
        self._used: set[int] = set()
        self._added = 0

    def use(self, value: int) -> Named:
        self._used.add(value)
        return Named(self._module.names[value], self._module.types[value])

    def add(
        self, at: Op, name: str, operands: Sequence[Named], result: str, properties: str = ""
    ) -> Named:
        """Adds an operation in the place of another. The last one gives that one's result."""
        self._added += 1
        made = Named(f"%edit{self._added}", result)
        names, types = (", ".join(each[part] for each in operands) for part in (0, 1))
        properties = f"<{{{properties}}}> " if properties else ""
        line = f'{made.name} = "{name}"({names}) {properties}: ({types}) -> {result}'
        self._lines.setdefault(at, []).append(f"{line} loc({at.location})")
        return made

    def constant(self, at: Op, number: float, shape: Sequence[int], element: str) -> Named:
        """Adds a float, or a tile that is filled with it."""
        kind = tensor_type(shape, element)
        value = f"dense<{number}>" if shape else f"{number}"
        return self.add(at, "arith.constant", [], kind, f"value = {value} : {kind}")

    def text(self) -> str:
        """The edited module, without the operations that nothing needs any more."""
        lines = list(self._module.lines)
        for op, added in self._lines.items():
            last = added[-1].partition(" = ")[2]
            result = self._module.names[op.results[0]]
            lines[op.line] = "\n".join([*added[:-1], f"{result} = {last}"])
        kept = [op for op in self._module.root.inside() if op not in self._lines]
        uses = Counter([*self._used, *(value for op in kept for value in op.operands)])
        for op in reversed(kept):
            if op.name.startswith(_PURE) and not any(uses[value] for value in op.results):
                lines[op.line] = ""
                uses.subtract(op.operands)
        return "\n".join(lines)
