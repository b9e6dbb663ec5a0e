"""Makes a Launch from a kernel's text, without Triton or torch."""

import ast
import math
import textwrap

from pytest_triton_sim.launch.spec import Function, Launch, Storage, Tensor


def tensor(*shape, dtype="float32"):
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Tensor(0, 0, shape, strides, dtype, 4)


def launch_of(text, grid=(48,), **arguments):
    """A launch of the first function in `text`. The others are its helpers.

    A parameter that is not given is a long tensor. A scalar is a constexpr if it is annotated.
    """
    text = textwrap.dedent(text)
    definitions = ast.parse(text).body
    names = {each.name: {"kind": "function", "index": n} for n, each in enumerate(definitions)}
    functions = tuple(
        Function(each.name, "ops.py", each.lineno, ast.get_source_segment(text, each), names)
        for each in definitions
    )
    parameters = definitions[0].args.args
    given = {each.arg: arguments.get(each.arg, tensor(2**20)) for each in parameters}
    tensors = {name: value for name, value in given.items() if isinstance(value, Tensor)}
    return Launch(
        functions=functions,
        symbol=functions[0].name,
        grid=(*grid, 1, 1)[:3],
        parameters=tuple(given),
        tensors=tensors,
        scalars={name: value for name, value in given.items() if name not in tensors},
        constexprs=tuple(each.arg for each in parameters if each.annotation),
        storages=(Storage(2**22, None),),
        inputs="cpu",
    )
