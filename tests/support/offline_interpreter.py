"""Runs a few lines of kernel in the interpreter, on numpy arrays."""

import importlib.util
import itertools
import multiprocessing
import textwrap
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

from pytest_triton_sim.interpreter import run
from pytest_triton_sim.interpreter.memory import Memory, WatchedBuffer
from pytest_triton_sim.interpreter.observations import seen
from pytest_triton_sim.launch import compat

HEADER = """\
import triton
import triton.language as tl
import triton.language.extra.cann.extension as ext
from triton.language.extra.cann import libdevice
"""


@dataclass
class Outcome:
    """What a launch did. Index it by the name of an array to get that array afterwards."""

    arrays: dict
    #: The interpreter's buffer for each array.
    buffers: dict
    spent: int
    doubts: set
    coverage: set

    def __getitem__(self, name):
        return self.arrays[name]


class Interpreter:
    """Interprets kernels in one fork of this process, since that patches Triton for good."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, itertools.count()
        self._fork = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

    def __call__(self, body, *, helpers="", grid=1, budget=10**6, order="forward", **arguments):
        """Runs a kernel with this body, and a parameter for each of the `arguments`.

        An array becomes a pointer. One of `uint16` holds the bits of bfloat16 values.
        """
        path = self._folder / f"kernel_{next(self._numbers)}.py"
        kernel = f"@triton.jit\ndef kernel({', '.join(arguments)}):\n"
        body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        path.write_text(f"{HEADER}{textwrap.dedent(helpers)}\n{kernel}{body}\n", encoding="utf-8")
        grid = (grid, 1, 1) if isinstance(grid, int) else grid
        return self._fork.submit(_interpret, path, grid, budget, order, arguments).result()

    def evaluate(self, expression, like, helpers="", **tiles):
        """The value of an expression of tiles, as an array of the shape and type of `like`."""
        lines = [f"{name} = tl.load({name}_ + {_offsets(x.shape)})" for name, x in tiles.items()]
        lines.append(f"tl.store(Out + {_offsets(like.shape)}, {expression})")
        arrays = {f"{name}_": np.ascontiguousarray(x) for name, x in tiles.items()}
        out = np.zeros(like.shape, like.dtype)
        return self("\n".join(lines), helpers=helpers, Out=out, **arrays)["Out"]

    def close(self):
        self._fork.shutdown()


def _offsets(shape):
    """The source for the offset of each element in a dense tile."""
    return f"tl.reshape(tl.arange(0, {np.prod(shape)}), {shape})" if shape else "0"


def _interpret(path, grid, budget, order, arguments):
    compat.install()
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    arrays = {name: x.copy() for name, x in arguments.items() if isinstance(x, np.ndarray)}
    buffers = {name: WatchedBuffer(x.reshape(-1).view(np.uint8)) for name, x in arrays.items()}
    pointers = {
        name: run.Pointer(number, 0, "bfloat16" if x.dtype == np.uint16 else x.dtype.name)
        for number, (name, x) in enumerate(arrays.items())
    }
    memory = Memory(list(buffers.values()))
    spent = run.interpret(module.kernel, grid, arguments | pointers, memory, budget, order)
    return Outcome(arrays, buffers, spent, set(seen.doubts), seen.coverage)
