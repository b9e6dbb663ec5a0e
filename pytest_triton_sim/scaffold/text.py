"""Lays a scaffold out as a test file, with `...` for each value that is the user's to give."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_triton_sim.scaffold.arguments import Argument

_NAME = re.compile(r"\b[^\W\d]\w*")
_WIDTH, _INDENT = 100, "    "
#: What the test itself names, and so no variable of it may hide.
_TAKEN = ("dtype", "grid", "importlib", "pytest", "torch", "torch_npu")


@dataclass(frozen=True)
class Scaffold:
    """A test of `kernel` that calls `entry` of `module`.

    That is the kernel itself, if it has a grid of so many `axes`. The `conditions` are those under
    which a wrapper launches it. Float tensors have the `dtype` unless the source tells theirs.
    """

    kernel: str
    module: str
    entry: str
    arguments: Sequence[Argument]
    dtype: str
    axes: int = 0
    conditions: Sequence[str] = ()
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

    tensors = [each for each in scaffold.arguments if each.is_tensor]
    names, of_tensors = {each.name for each in scaffold.arguments}, {x.name for x in tensors}
    derived = [x for x in scaffold.arguments if (x.value or "").partition(".")[0] in of_tensors]
    sizes = [axis for each in tensors for axis in each.shape or () if axis]
    axes = _NAME.findall(" ".join(sizes))
    yield '# Replace each "..." with a value from your workload.'
    for axis in dict.fromkeys(axis for axis in axes if axis not in names):
        yield f"{variable(axis)} = ..."
    for each in scaffold.arguments:
        if not each.is_tensor and each not in derived:
            needs = f"an object with {', '.join(each.needs)}" if each.needs else ""
            yield from _assignment(variable(each.name), each.value or "...", needs, each.remark)
    if any(not (each.dtype or each.indices) for each in tensors):
        yield f"dtype = {scaffold.dtype}  # A guess: the source does not tell."
    for each in tensors:
        shape = f"{variable(each.like)}.shape" if each.like else "..."
        if each.shape:
            sizes = [
                _NAME.sub(lambda m: variable(m[0]), x) if x and x not in of_tensors else "..."
                for x in each.shape
            ]
            shape = (
                shape
                if each.like and "..." in sizes
                else f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"
            )
        dtype = each.dtype or ("torch.int32" if each.indices else "dtype")
        maker = "zeros" if "int" in dtype or dtype.endswith(("long", "bool")) else "randn"
        steers = "its values steer the kernel: give real ones" * each.indices
        value = f'torch.{maker}({shape}, dtype={dtype}, device="npu")'
        yield from _assignment(variable(each.name), value, steers, each.remark)
    for each in derived:
        owner, _, rest = (each.value or "").partition(".")
        yield f"{variable(each.name)} = {variable(owner)}.{rest}"
    if scaffold.axes:
        yield f"grid = ({', '.join(['...'] * scaffold.axes)}{',' * (scaffold.axes == 1)})"
    if scaffold.conditions:
        yield f"# {scaffold.entry} launches it only if:"
        yield from (line for each in scaffold.conditions for line in _comment(each, "  "))
    passed = [
        variable(each.name) if scaffold.by_position else f"{each.name}={variable(each.name)}"
        for each in scaffold.arguments
    ]
    start = f"{scaffold.entry}{'[grid]' * bool(scaffold.axes)}("
    if len(line := f"{start}{', '.join(passed)})") <= _WIDTH - len(_INDENT):
        yield line
    else:
        yield from (start, *(f"{_INDENT}{each}," for each in passed), ")")


def _assignment(name: str, value: str, *remarks: str) -> list[str]:
    line, remark = f"{name} = {value}", " ".join("; ".join(filter(None, remarks)).split())
    if len(beside := f"{line}  # {remark}") <= _WIDTH - len(_INDENT):
        return [beside if remark else line]
    return [*_comment(remark), line]


def _comment(text: str, indent: str = "") -> list[str]:
    return [f"# {indent}{line}" for line in textwrap.wrap(text, _WIDTH - len(_INDENT + indent) - 2)]
