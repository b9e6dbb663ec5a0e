"""What a driver's processes have done with the bodies of jit functions."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from pytest_triton_sim.launch.spec import Function
from pytest_triton_sim.system import codec

FILE = "bodies.jsonl"


@dataclass(frozen=True)
class LaunchedKernel:
    """A kernel that was launched. The stand-in acts on what its source may read and write."""

    #: The kernel, and then the jit functions that it calls.
    functions: tuple[Function, ...]
    #: Its parameters that were given anything that may lead to memory.
    pointers: tuple[str, ...]


@dataclass
class BodyUses:
    """One process's uses."""

    #: The real path and a line of each jit function that was read, interpreted or run as Python.
    opened: list[tuple[str, int]] = field(default_factory=list)
    launched: list[LaunchedKernel] = field(default_factory=list)
    #: The global names of each file that has a launched function.
    names: dict[str, list[str]] = field(default_factory=dict)


def append(folder: Path, uses: BodyUses) -> None:
    with (folder / FILE).open("a", encoding="ascii") as stream:
        stream.write(f"{codec.dumps(uses)}\n")


def load(folder: Path) -> list[BodyUses]:
    return [codec.loads(BodyUses, line) for line in (folder / FILE).read_bytes().splitlines()]
