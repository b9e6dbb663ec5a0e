"""The Launch, and its form on disk: a JSON file beside one file of raw bytes per storage."""

from __future__ import annotations

import ast
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_triton_sim.launch.syntax import called
from pytest_triton_sim.model import Config, Inputs
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import write_atomically

#: A Python value as JSON data; see `values.py`.
Value = Any
#: Triton compiles a kernel anew for integers and addresses that this divides.
_DIVISOR = 16


@dataclass(frozen=True)
class Function:
    """A jit function. `source` starts at its `def`, which is at `line` of the absolute `file`."""

    name: str
    file: str
    line: int
    source: str
    globals: dict[str, Value] = field(default_factory=dict)
    annotated_constexpr: tuple[str, ...] = ()
    jit_options: dict[str, Value] = field(default_factory=dict)

    def statement_at(self, line: int) -> str:
        """The whole of a statement that is spread over lines: `a_ptrs,` alone tells little."""
        at = line - self.line + 1
        return _spread_statements(self.source).get(at) or self.source.split("\n")[at - 1].strip()

    @property
    def program_id_line(self) -> int:
        """The first plain statement from where it asks which program it is in, else its first."""
        asks = min((x.lineno for x in _calls(self.source) if called(x) == "program_id"), default=1)
        plain = [node for node in _plain_statements(self.source) if (node.end_lineno or 0) >= asks]
        return self.line + min((node.lineno for node in plain), default=1) - 1

    def operations_at(self, line: int) -> set[str]:
        """What the statement on a line does: the members that it calls, and `%` if it has one."""
        at = line - self.line + 1
        statements = (
            n for n in _plain_statements(self.source) if n.lineno <= at <= (n.end_lineno or 0)
        )
        nodes = [node for statement in statements for node in ast.walk(statement)]
        callees = (node.func for node in nodes if isinstance(node, ast.Call))
        operations = {callee.attr for callee in callees if isinstance(callee, ast.Attribute)}
        return operations | {"%" for node in nodes if isinstance(node, ast.Mod)}

    def is_plain(self, line: int) -> bool:
        """Whether a line is in a statement that does work, and not in a `def` or a loop's head."""
        return line - self.line + 1 not in _heads(self.source)

    def holds(self, file: str | None, line: int | None) -> bool:
        last = self.line + self.source.rstrip("\n").count("\n")
        return file == self.file and line is not None and self.line <= line <= last


@dataclass(frozen=True)
class Storage:
    """Memory as it was just before the launch. `blob` names its bytes, if they were kept.

    It is not `reliable` when a skipped launch should have produced its contents.
    """

    size: int
    blob: str | None
    reliable: bool = True


@dataclass(frozen=True)
class Tensor:
    """A view of a storage. `offset` and `strides` are in elements; `dtype` is torch's name.

    `pointee` is the Triton type that `triton.reinterpret` gave it.
    """

    storage: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    itemsize: int
    pointee: str | None = None

    @property
    def extent(self) -> int:
        """The bytes from its first element to its last."""
        axes = zip(self.shape, self.strides, strict=True)
        return self.itemsize * max(0, 1 + sum((size - 1) * stride for size, stride in axes))


@dataclass(frozen=True)
class Launch:
    """One call of a kernel, with all that compiling or replaying it needs.

    `functions` are the kernel, then the jit functions that it calls.

    Each parameter is in `tensors` or `scalars`, and `constexprs` names the compile-time scalars.
    `symbol` is the compiled kernel's name, `config` the autotune config, and `environment` the
    variables that change how Triton compiles. `unbundled` says why the kernel cannot be rebuilt,
    and `unreplayable` why it can be compiled but not run from this data. One that
    `updates_inputs` may write to memory that it reads.
    """

    functions: tuple[Function, ...]
    symbol: str
    grid: tuple[int, ...]
    parameters: tuple[str, ...]
    tensors: dict[str, Tensor]
    scalars: dict[str, Value]
    constexprs: tuple[str, ...]
    storages: tuple[Storage, ...]
    inputs: Inputs
    options: dict[str, Value] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    config: Config | None = None
    unbundled: str | None = None
    unreplayable: str | None = None
    updates_inputs: bool = False

    @property
    def multiplies(self) -> bool:
        """Whether its source has a matrix multiply."""
        return not _builtin_calls(self.functions).isdisjoint(("dot", "dot_scaled"))

    @property
    def compiler_options(self) -> dict[str, Value]:
        """Its options, without those that mean something only on a GPU."""
        for_gpus = ("num_warps", "num_ctas", "maxnreg")
        return {name: value for name, value in self.options.items() if name not in for_gpus}

    @property
    def kernel(self) -> Function:
        return self.functions[0]

    @property
    def program_id_place(self) -> tuple[str, int]:
        """The file and line where it first asks which program it is in, else its first line."""
        asking = next(
            (each for each in self.functions if "program_id" in _builtin_calls([each])), self.kernel
        )
        return asking.file, asking.program_id_line

    def function_at(self, file: str | None, line: int | None) -> Function | None:
        return next((each for each in self.functions if each.holds(file, line)), None)

    def statement_at(self, file: str, line: int) -> str:
        """The statement on a line, or nothing if that is in none of its functions."""
        function = self.function_at(file, line)
        return function.statement_at(line) if function else ""

    def operations_at(self, file: str, line: int) -> set[str]:
        function = self.function_at(file, line)
        return function.operations_at(line) if function else set()

    def uses(self, parameter: str) -> bool:
        """Whether the kernel's body names a parameter."""
        nodes = ast.walk(ast.parse(self.kernel.source))
        return any(isinstance(node, ast.Name) and node.id == parameter for node in nodes)

    def specialization(self) -> str:
        """Identifies what Triton compiles it for: constants, types, alignments and ones."""
        generic = self.kernel.jit_options.get("do_not_specialize", ())

        def trait(number: int, name: str) -> object:
            is_special = name not in generic and number not in generic
            if tensor := self.tensors.get(name):
                is_aligned = tensor.offset * tensor.itemsize % _DIVISOR == 0
                return tensor.pointee or tensor.dtype, is_special and is_aligned
            value = self.scalars[name]
            if name in self.constexprs or value is None:
                return value
            if type(value) is not int:
                return value["kind"] if isinstance(value, dict) else type(value).__name__
            return abs(value) >> 31 > 0, is_special and (value == 1, value % _DIVISOR == 0)

        traits = [trait(*each) for each in enumerate(self.parameters)]
        text = codec.dumps([traits, self.options, self.environment], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def digest(self) -> str:
        """Identifies the content. Where the functions stand in their files is no part of it."""
        unplaced = tuple(replace(function, file="", line=0) for function in self.functions)
        text = codec.dumps(replace(self, functions=unplaced), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


def _builtin_calls(functions: Sequence[Function]) -> set[str]:
    """The names that some jit functions call, other than each other by their bare names."""
    own = {each.name for each in functions}
    calls = (call for each in functions for call in _calls(each.source))
    return {called(call) for call in calls if getattr(call.func, "id", None) not in own}


@functools.lru_cache(maxsize=32)
def _calls(source: str) -> list[ast.Call]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]


@functools.lru_cache(maxsize=32)
def _plain_statements(source: str) -> list[ast.stmt]:
    """The statements that hold no others, but for docstrings."""
    return [
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.stmt)
        and not hasattr(node, "body")
        and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]


@functools.lru_cache(maxsize=32)
def _spread_statements(source: str) -> dict[int, str]:
    return {
        line: ast.unparse(node)
        for node in _plain_statements(source)
        if node.end_lineno != node.lineno
        for line in range(node.lineno, (node.end_lineno or 0) + 1)
    }


@functools.lru_cache(maxsize=32)
def _heads(source: str) -> set[int]:
    """The lines of a `def` or a loop that come before its body."""
    return {
        line
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef | ast.For | ast.While)
        for line in range(node.lineno, max(node.body[0].lineno, node.lineno + 1))
    }


def save(launch: Launch, path: Path) -> None:
    write_atomically(path, codec.dumps(launch))


def load(path: Path) -> Launch:
    return codec.loads(Launch, path.read_bytes())


def blob_path(launch_path: Path, storage: Storage) -> Path | None:
    """The file of a storage's bytes, if kept. Launches in one folder share these files."""
    return None if storage.blob is None else launch_path.parent / storage.blob
