"""The Launch, and its form on disk: a JSON file beside one file of raw bytes per storage."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_triton_sim.launch.facts import Definition, KernelFacts, Source, kernel_facts
from pytest_triton_sim.launch.statements import statements
from pytest_triton_sim.model import DIVISOR, Config, Inputs, Spot
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import write_atomically

#: A Python value as JSON data; see `values.py`.
Value = Any


@dataclass(frozen=True)
class Function:
    """One jit function."""

    name: str
    #: The absolute path of its file.
    file: str
    #: The line of its `def`.
    line: int
    #: Its text, from the `def`.
    source: str
    #: The global names that it uses, with their values.
    globals: dict[str, Value] = field(default_factory=dict)
    #: Those of them that their module annotates as `tl.constexpr`.
    annotated_constexpr: tuple[str, ...] = ()
    #: What was passed to `triton.jit`.
    jit_options: dict[str, Value] = field(default_factory=dict)

    def definition(self) -> Definition:
        """The function as the analysis of its source takes it."""
        return Definition(self.source, tuple(_links(self.globals)))

    def statement_at(self, line: int) -> str:
        """The whole statement on a line of its file, since `a_ptrs,` alone would tell little."""
        own_line = line - self.line + 1
        joined = statements(self.source).joined
        return joined.get(own_line) or self.source.split("\n")[own_line - 1].strip()

    def is_plain(self, line: int) -> bool:
        """Whether a line is in a statement that does work, and not in a `def` or a loop's head."""
        return line - self.line + 1 not in statements(self.source).heads

    def holds(self, file: str | None, line: int | None) -> bool:
        last = self.line + self.source.rstrip("\n").count("\n")
        return file == self.file and line is not None and self.line <= line <= last


@dataclass(frozen=True)
class Storage:
    """Memory as it was just before the launch."""

    #: In bytes.
    size: int
    #: The name of the file with its bytes, if they were kept.
    blob: str | None
    #: False if a launch that was skipped should have produced its contents.
    reliable: bool = True


@dataclass(frozen=True)
class Tensor:
    """A view of a storage."""

    #: The number of its storage in the launch.
    storage: int
    #: Where it starts in that storage, in elements.
    offset: int
    shape: tuple[int, ...]
    #: In elements.
    strides: tuple[int, ...]
    #: The name of its type in torch.
    dtype: str
    #: The bytes of one element.
    itemsize: int
    #: The Triton type that `triton.reinterpret` gave it.
    pointee: str | None = None

    @property
    def extent(self) -> int:
        """The bytes from its first element to its last."""
        axes = zip(self.shape, self.strides, strict=True)
        return self.itemsize * max(0, 1 + sum((size - 1) * stride for size, stride in axes))


@dataclass(frozen=True)
class Launch:
    """One call of a kernel, with all that compiling or replaying it needs."""

    #: The kernel, and then the jit functions that it calls.
    functions: tuple[Function, ...]
    #: The name of the compiled kernel.
    symbol: str
    grid: tuple[int, ...]
    #: The kernel's parameters. Each is in `tensors` or in `scalars`.
    parameters: tuple[str, ...]
    tensors: dict[str, Tensor]
    scalars: dict[str, Value]
    #: The scalars that are known at compile time.
    constexprs: tuple[str, ...]
    storages: tuple[Storage, ...]
    #: Where the values of its tensors were computed.
    inputs: Inputs
    #: The keywords of the call that are no parameters, such as `multibuffer`.
    options: dict[str, Value] = field(default_factory=dict)
    #: The environment variables that change how Triton compiles.
    environment: dict[str, str] = field(default_factory=dict)
    #: The autotune config that it was made with.
    config: Config | None = None
    #: Why the kernel cannot be rebuilt from this data.
    unbundled: str | None = None
    #: Why it can be compiled from this data, but not run.
    unreplayable: str | None = None
    #: Whether it may write to memory that it reads.
    updates_inputs: bool = False

    @property
    def facts(self) -> KernelFacts:
        """What the source says of this launch, but for branches that its constexprs rule out."""
        constants = [
            (name, value)
            for name, value in self.scalars.items()
            if value is None or (name in self.constexprs and isinstance(value, int | str))
        ]
        return kernel_facts(replace(self._source(), constants=tuple(constants)))

    @property
    def multiplies(self) -> bool:
        """Whether its source has a matrix multiply, in any branch."""
        return kernel_facts(self._source()).multiplies

    def _source(self) -> Source:
        passed = [(name, number) for name, number in _links(self.scalars) if type(number) is int]
        functions = tuple((name, number) for name, number in passed if name in self.scalars)
        return Source(tuple(each.definition() for each in self.functions), functions=functions)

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
        number, line = kernel_facts(self._source()).program_id_statement or (0, 1)
        function = self.functions[number]
        return function.file, function.line + statements(function.source).first_plain_from(line) - 1

    def function_at(self, file: str | None, line: int | None) -> Function | None:
        return next((each for each in self.functions if each.holds(file, line)), None)

    def statement_at(self, file: str, line: int) -> str:
        """The statement on a line, or nothing if that is in none of its functions."""
        function = self.function_at(file, line)
        return function.statement_at(line) if function else ""

    def locate(self, file: str, line: int) -> tuple[int, int]:
        """A line as its `facts` take it: the number of a function, and a line within that.

        A line that is in none of its functions counts as the kernel's `def`.
        """
        for number, function in enumerate(self.functions):
            if function.holds(file, line):
                return number, line - function.line + 1
        return 0, 1

    def spot(self, file: str, line: int) -> Spot | None:
        """The statement on a line, unless that is in none of its functions."""
        for number, function in enumerate(self.functions):
            if function.holds(file, line):
                own_line = line - function.line + 1
                return Spot(number, statements(function.source).starts.get(own_line, own_line))
        return None

    def place_of(self, spot: Spot) -> tuple[str, int]:
        """The file and the line of a statement."""
        function = self.functions[spot.function]
        return function.file, function.line + spot.line - 1

    def operations_at(self, file: str, line: int) -> set[str]:
        """Triton's functions and Python's operators that the statement on a line applies."""
        return self.facts.operations_at(*self.locate(file, line))

    def specialization(self) -> str:
        """Identifies what Triton compiles: the source, constants, types, alignments and ones."""
        generic = self.kernel.jit_options.get("do_not_specialize", ())

        def trait(number: int, name: str) -> object:
            is_special = name not in generic and number not in generic
            if tensor := self.tensors.get(name):
                is_aligned = tensor.offset * tensor.itemsize % DIVISOR == 0
                return tensor.pointee or tensor.dtype, is_special and is_aligned
            value = self.scalars[name]
            if name in self.constexprs or type(value) not in (int, float):
                return value
            if type(value) is float:
                return ["float"]
            width = [-(2**bits) <= value < 2**bits for bits in (31, 63)]
            return width, is_special and (value == 1, value % DIVISOR == 0)

        traits = [trait(*each) for each in enumerate(self.parameters)]
        parts = [self.kernel.source, traits, self.options, self.environment]
        text = codec.dumps(parts, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def digest(self) -> str:
        """Identifies the content. Where the functions stand in their files is no part of it."""
        unplaced = tuple(replace(function, file="", line=0) for function in self.functions)
        text = codec.dumps(replace(self, functions=unplaced), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


def _links(values: Mapping[str, Value], prefix: str = "") -> Iterator[tuple[str, int | str | None]]:
    """Says which function each name stands for, as `Definition.links` does."""
    for name, value in values.items():
        match value:
            case {"kind": "function", "index": number}:
                yield prefix + name, number
            case {"kind": "triton", "text": path} if path:
                yield prefix + name, path.rpartition(".")[2]
            case {"kind": "pointer"}:
                yield prefix + name, "pointer_type"
            case {"kind": "module", "members": members}:
                yield from _links(members, f"{prefix}{name}.")
            case {"kind": "constexpr", "value": inner}:
                yield from _links({name: inner}, prefix)
            case _:
                yield prefix + name, None


def save(launch: Launch, path: Path) -> None:
    write_atomically(path, codec.dumps(launch))


def load(path: Path) -> Launch:
    return codec.loads(Launch, path.read_bytes())


def blob_path(launch_path: Path, storage: Storage) -> Path | None:
    """The file of a storage's bytes, if kept. Launches in one folder share these files."""
    return None if storage.blob is None else launch_path.parent / storage.blob
