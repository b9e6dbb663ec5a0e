"""Reads the text that `bishengir-opt --mlir-print-op-generic` prints: one operation a line.

Values are numbered across the module. Attributes stay text until they are asked for.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_triton_sim.compiler.ir import locations
from pytest_triton_sim.compiler.ir.locations import Place

_ALIAS = re.compile(r"([#!][\w.]+) = (.*)")
_HEAD = re.compile(r'(?:(%[^=]*) = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?(.*)')
_TAIL = re.compile(r"(.*) -> (.*?)(?: loc\((.*)\))?")
#: An attribute's name and value. The value is only looked at, as it may hold further attributes.
_ATTRIBUTE = re.compile(r"[{ ]([\w.]+) =(?= (\[\[.*?\]\]|array<[^>]*>|[^,} ]+))")
_STRING = re.compile(locations.STRING)


class ReadError(ValueError):
    """Raised for text that is not what the printer writes."""


@dataclass(eq=False)
class Block:
    """An MLIR block: a list of operations that run in order."""

    #: The name by which a branch reaches it, as in `^bb1`.
    label: str = ""
    #: The numbers of the values that it is entered with.
    arguments: tuple[int, ...] = ()
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False)
class Op:
    """An MLIR operation."""

    #: Its position in the module. The estimator calls that its site.
    index: int
    #: Its name, with the dialect, as in `arith.addi`.
    name: str
    #: The numbers of the values that it uses.
    operands: tuple[int, ...]
    #: The numbers of the values that it defines.
    results: tuple[int, ...]
    #: The labels of the blocks that it may branch to.
    successors: tuple[str, ...] = ()
    #: The text of all its attributes.
    attributes: str = ""
    #: The text of its location, which is mostly an alias.
    location: str = ""
    #: Its regions, each a list of blocks.
    regions: list[list[Block]] = field(default_factory=list)
    #: The index of its first line in the module's text.
    line: int = 0

    def attribute(self, name: str) -> str | None:
        """The text of an attribute's value, without its type."""
        return _read_attributes(self.attributes).get(name) if name in self.attributes else None

    def word(self, name: str) -> str:
        """An attribute's bare word, or "": `PIPE_V` of `#hivm.pipe<PIPE_V>`, `f` of `@f`."""
        return (self.attribute(name) or "").rpartition("<")[2].strip('>@"')

    def integers(self, name: str) -> list[int]:
        numbers = (self.attribute(name) or "").rpartition(":")[2]
        return [int(number) for number in re.findall(r"-?\d+", numbers)]

    def segments(self) -> list[tuple[int, ...]]:
        """The operands in their groups."""
        rest = iter(self.operands)
        sizes = self.integers("operandSegmentSizes")
        return [tuple(next(rest) for _ in range(size)) for size in sizes]

    def blocks(self) -> Iterator[Block]:
        for region in self.regions:
            yield from region

    def inside(self) -> Iterator[Op]:
        """Yields every operation in its regions, at any depth."""
        for block in self.blocks():
            for op in block.ops:
                yield op
                if op.regions:
                    yield from op.inside()


@functools.lru_cache(maxsize=4096)  # Many operations have the same, and each is asked often.
def _read_attributes(text: str) -> dict[str, str]:
    return {found[1]: found[2] for found in reversed(list(_ATTRIBUTE.finditer(text)))}


@dataclass
class Module:
    """The whole IR."""

    root: Op
    #: The type of each value, by its number.
    types: list[str]
    #: The text that each alias, such as `#loc3` or `#map`, stands for.
    aliases: dict[str, str]
    #: The name of each value in the text, by its number, and that text.
    names: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def functions(self) -> list[Op]:
        return [op for op in self.root.inside() if op.name == "func.func" and any(op.blocks())]

    def frames(self, op: Op) -> list[Place]:
        return locations.frames(op.location, self.aliases)


def read(text: str) -> Module:
    reader, lines = _IrReader(), text.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            reader.line = number - 1
            reader.read_line(line.strip())
        except (ValueError, LookupError) as error:
            raise ReadError(f"cannot read line {number} of the IR: {line.strip():.80}") from error
    if len(reader.open) != 1 or not reader.top.ops:
        raise ReadError("the IR is cut short")
    return Module(reader.top.ops[0], reader.types, reader.aliases, reader.names, lines)


class _IrReader:
    def __init__(self) -> None:
        self.top = Block()
        self.open = [Op(-1, "", (), (), regions=[[self.top]])]
        self.types: list[str] = []
        self.aliases: dict[str, str] = {}
        self.values: dict[str, int] = {}
        self.names: list[str] = []
        self.count = self.line = 0

    def read_line(self, line: str) -> None:
        if not line or line.startswith("//"):
            return
        if alias := _ALIAS.fullmatch(line):
            self.aliases[alias[1]] = alias[2]
            return
        # Users' text, in paths and messages, could pass for syntax.
        line = _STRING.sub(lambda s: s[0] if re.fullmatch(r"[\w.]*", s[1]) else '""', line)
        if line.startswith("^"):
            self._start_block(line)
        elif line == "}, {":
            self.open[-1].regions.append([])
        elif line.startswith("})"):
            self._finish(self.open.pop(), line[2:])
        else:
            self._start_op(line)

    def _start_block(self, line: str) -> None:
        label, _, rest = line.partition("//")[0].rstrip(": ").partition("(")
        arguments = []
        for declaration in rest[:-1].split("%")[1:]:
            name, _, kind = declaration.partition(": ")
            arguments.append(self._define(f"%{name}", kind.partition(" loc(")[0].rstrip(", ")))
        self.open[-1].regions[-1].append(Block(label, tuple(arguments)))

    def _start_op(self, line: str) -> None:
        head = _HEAD.fullmatch(line)
        if head is None:
            raise ValueError(line)
        defined, name, used, successors, rest = head.groups("")
        operands = tuple(self.values[each.removesuffix("#0")] for each in _split(used))
        results = []
        for group in _split(defined):
            value, _, count = group.partition(":")
            results += [
                self._define(f"{value}#{i}" if i else value) for i in range(int(count or 1))
            ]
        op = Op(
            self.count, name, operands, tuple(results), tuple(_split(successors)), line=self.line
        )
        self.count += 1
        region = self.open[-1].regions[-1]
        if not region:
            region.append(Block())
        region[-1].ops.append(op)
        if rest.endswith("({"):
            op.attributes, op.regions = rest[:-2], [[]]
            self.open.append(op)
        else:
            self._finish(op, rest)

    def _finish(self, op: Op, rest: str) -> None:
        tail = _TAIL.fullmatch(rest)
        if tail is None:
            raise ValueError(rest)
        attributes, returned, op.location = tail.groups("")
        op.attributes += attributes.rpartition(" : (")[0]
        kinds = _split(returned[1:-1]) if returned.startswith("(") else [returned]
        for value, kind in zip(op.results, kinds, strict=True):
            self.types[value] = kind

    def _define(self, name: str, kind: str = "") -> int:
        self.values[name] = len(self.types)
        self.types.append(kind)
        self.names.append(name)
        return self.values[name]


def _split(text: str) -> list[str]:
    """Splits at the commas that no bracket encloses."""
    parts: list[str] = []
    depth = 0
    for piece in text.split(", ") if text else ():
        if depth:
            parts[-1] += f", {piece}"
        else:
            parts.append(piece)
        depth += piece.count("<") - piece.count(">")
    return parts
