"""Lays a scaffold out as a test file, with `...` for each value that is the user's to give."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from pytest_triton_sim.scaffold.arguments import Argument

_NAME = re.compile(r"\b[^\W\d]\w*")
_WIDTH, _INDENT = 100, "    "
#: What the test itself names, and so no variable of it may hide.
_TAKEN = ("dtype", "grid", "importlib", "pytest", "torch", "torch_npu")


@dataclass(frozen=True)
class Scaffold:
    """A test that is to be written."""

    #: The name of the kernel that it drives.
    kernel: str
    #: The module that it imports from.
    module: str
    #: What it calls in that module: a wrapper, or the kernel itself.
    entry: str
    arguments: Sequence[Argument]
    #: The type of the float tensors for which the source tells none.
    dtype: str
    #: The number of axes of the grid if it launches the kernel itself, else 0.
    axes: int = 0
    #: What must hold for the wrapper to launch the kernel.
    conditions: Sequence[str] = ()
    #: Whether the entry takes no keywords.
    by_position: bool = False


def render(scaffold: Scaffold) -> str:
    top, name = scaffold.entry.partition(".")[0], scaffold.kernel.strip("_").lower()
    imports = ["import pytest", "import torch", "import torch_npu  # noqa: F401", ""]
    if all(part.isidentifier() for part in scaffold.module.split(".")):
        imports.append(f"from {scaffold.module} import {top}")
    else:
        imports.insert(0, "import importlib\n")
        imports.append(f"{top} = importlib.import_module({json.dumps(scaffold.module)}).{top}")
    head = [f'@pytest.mark.triton_sim("{scaffold.kernel}")', f"def test_{name}():"]
    body = [f"{_INDENT}{line}".rstrip() for line in _body(scaffold, (*_TAKEN, top))]
    return "\n".join([*imports, "", "", *head, *body, ""])


def _body(scaffold: Scaffold, taken: Sequence[str]) -> Iterator[str]:
    def variable(name: str) -> str:
        return f"{name}_" if name in taken else name

    tensors = {each.name: each for each in scaffold.arguments if each.is_tensor}
    names = {each.name for each in scaffold.arguments}
    # These are such as `x.stride(0)`, and so come after the tensors.
    derived = [x for x in scaffold.arguments if (x.value or "").partition(".")[0] in tensors]
    sizes = [axis for each in tensors.values() for axis in each.shape or () if axis]
    yield '# Replace each "..." with a value from your workload.'
    for axis in dict.fromkeys(_NAME.findall(" ".join(sizes))):
        if axis not in names:
            yield f"{variable(axis)} = ..."
    for each in scaffold.arguments:
        if not each.is_tensor and each not in derived:
            needs = f"an object with {', '.join(each.needs)}" if each.needs else ""
            yield from _assignment(variable(each.name), each.value or "...", needs, each.remark)
    if any(not (each.dtype or each.indices) for each in tensors.values()):
        yield f"dtype = {scaffold.dtype}  # A guess: the source does not tell."
    for each in tensors.values():
        dtype = each.dtype or ("torch.int32" if each.indices else "dtype")
        maker = "zeros" if "int" in dtype or dtype.endswith(("long", "bool")) else "randn"
        steers = "its values steer the kernel: give real ones" if each.indices else ""
        value = f'torch.{maker}({_shape(each, tensors, variable)}, dtype={dtype}, device="npu")'
        yield from _assignment(variable(each.name), value, steers, each.remark)
    for each in derived:
        owner, _, rest = (each.value or "").partition(".")
        yield f"{variable(each.name)} = {variable(owner)}.{rest}"
    yield from _call(scaffold, variable)


def _shape(tensor: Argument, tensors: Collection[str], variable: Callable[[str], str]) -> str:
    sizes = [
        _NAME.sub(lambda name: variable(name[0]), axis) if axis and axis not in tensors else "..."
        for axis in tensor.shape or ()
    ]
    if tensor.like and (not sizes or "..." in sizes):
        return f"{variable(tensor.like)}.shape"
    return _tuple(sizes) if sizes else "..."


def _call(scaffold: Scaffold, variable: Callable[[str], str]) -> Iterator[str]:
    if scaffold.axes:
        yield f"grid = {_tuple(['...'] * scaffold.axes)}"
    if scaffold.conditions:
        yield f"# {scaffold.entry} launches it only if:"
        for condition in scaffold.conditions:
            yield from _comment(condition, "  ")
    passed = [
        variable(each.name) if scaffold.by_position else f"{each.name}={variable(each.name)}"
        for each in scaffold.arguments
    ]
    start = f"{scaffold.entry}[grid](" if scaffold.axes else f"{scaffold.entry}("
    line = f"{start}{', '.join(passed)})"
    if len(line) <= _WIDTH - len(_INDENT):
        yield line
    else:
        yield from (start, *(f"{_INDENT}{each}," for each in passed), ")")


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _assignment(name: str, value: str, *remarks: str) -> list[str]:
    line, remark = f"{name} = {value}", " ".join("; ".join(filter(None, remarks)).split())
    if len(beside := f"{line}  # {remark}") <= _WIDTH - len(_INDENT):
        return [beside if remark else line]
    return [*_comment(remark), line]


def _comment(text: str, indent: str = "") -> list[str]:
    return [f"# {indent}{line}" for line in textwrap.wrap(text, _WIDTH - len(_INDENT + indent) - 2)]
