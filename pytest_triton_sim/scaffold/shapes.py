"""Reads the shape and type that a wrapper expects of a tensor: from its code, else its comments."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Iterator

from pytest_triton_sim.launch.syntax import called

#: An axis's name or size. None is an axis that the source does not name.
Shape = tuple[str | None, ...]

_KEEP_SHAPE = ("clone", "contiguous", "detach", "float", "half", "to")
_AXIS = r"\w+(?: ?(?:[-+*]|//) ?\w+)*"
_LISTED = re.compile(rf"[\[(]\s*({_AXIS}(?:\s*,\s*{_AXIS})*)\s*,?\s*[\])]")
_DTYPE = re.compile(r"torch\.(u?int\d+|long|bool|b?float\d+)\b")


def shape_of(name: str, function: ast.FunctionDef, remark: str) -> Shape | None:
    """A parameter's axes, if their number is told. The `remark` is what its comments say."""
    nodes = _until_reshaped(name, function)
    told = [shape for node in nodes for shape in _whole_shapes(node, name)]
    listed = _LISTED.search(remark)
    # Brackets around numbers alone are likelier a range of values.
    if listed and (listed[0][0] == "[" or "," in listed[0]) and re.search(r"[^\W\d]", listed[1]):
        told.append(tuple(_axis(word.strip()) for word in listed[1].split(",")))
    if not told:
        return None
    alike = [shape for shape in told if len(shape) == len(told[0])]
    single = dict(pair for node in nodes for pair in _single_axes(node, name))
    return tuple(
        next(filter(None, [*axes, single.get(at), single.get(at - len(told[0]))]), None)
        for at, axes in enumerate(zip(*alike, strict=True))
    )


def read_axes(name: str, function: ast.FunctionDef) -> list[str]:
    """How the wrapper reads single axes of a parameter, as `n = x.shape[-1]`."""
    nodes = _until_reshaped(name, function)
    pairs = (pair for node in nodes for pair in _single_axes(node, name))
    told = [f"{axis} = {name}.shape[{at}]" for at, axis in dict(pairs).items()]
    code = "\n".join(map(ast.unparse, nodes[1:]))
    read = re.findall(rf"\b{name}\.(?:shape\[|size\(|stride\()([1-9])[\])]", code)
    return [f"at least {int(max(read)) + 1} axes", *told] if read else told


def like(name: str, function: ast.FunctionDef) -> Iterator[str]:
    """The tensors whose shape is compared with this one's."""
    for sides in _comparisons(function):
        owners = [_shape_owner(side) for side in sides]
        if name in owners:
            yield from (each for each in owners if each and each != name)


def dtype_of(name: str, function: ast.FunctionDef, remark: str) -> str | None:
    """The first type with which the wrapper compares a parameter's, else one in its comments."""
    for sides in _comparisons(function):
        texts = list(map(ast.unparse, sides))
        if f"{name}.dtype" in texts and (found := _DTYPE.search(" ".join(texts))):
            return found[0]
    if cast := re.search(
        rf"\b{name}\.to\((?:dtype=)?(torch\.(int\d+|long))", ast.unparse(function)
    ):
        return cast[1]
    said = re.search(r"\b(u?int(8|32|64)|bool)\b", remark)
    return f"torch.{said[0]}" if said else None


def _comparisons(function: ast.FunctionDef) -> Iterator[list[ast.expr]]:
    return ([n.left, *n.comparators] for n in ast.walk(function) if isinstance(n, ast.Compare))


def _until_reshaped(name: str, function: ast.FunctionDef) -> list[ast.AST]:
    """The wrapper's nodes, up to where the name may get a tensor of another shape."""
    nodes = sorted((n for n in ast.walk(function) if hasattr(n, "lineno")), key=_line)
    for node in nodes:
        if isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets):
            is_kept = isinstance(node.value, ast.Call) and called(node.value) in _KEEP_SHAPE
            if not is_kept:
                return [each for each in nodes if _line(each) < node.lineno]
    return nodes


def _whole_shapes(node: ast.AST, name: str) -> Iterator[Shape]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=value):
            values = value.elts if isinstance(value, ast.Tuple) else [ast.Starred(value)]
            starred = [at for at, each in enumerate(values) if isinstance(each, ast.Starred)]
            is_told = len(starred) == 1 and not any(isinstance(x, ast.Starred) for x in targets)
            if is_told and _shape_owner(vars(values[starred[0]])["value"]) == name:
                own = targets[starred[0] : starred[0] + len(targets) - len(values) + 1]
                yield tuple(_axis(ast.unparse(each)) for each in own)
        case ast.Assert(test=test):
            yield from _required_shapes(test, name, ast.And, ast.Eq)
        case ast.If(test=test, body=[ast.Raise()]):
            yield from _required_shapes(test, name, ast.Or, ast.NotEq)


def _required_shapes(test: ast.expr, name: str, joined: type, compared: type) -> Iterator[Shape]:
    """The shapes that a check demands, if its parts are `joined` and `compared` so."""
    match test:
        case ast.BoolOp(op=op, values=parts) if isinstance(op, joined):
            for part in parts:
                yield from _required_shapes(part, name, joined, compared)
        case ast.Compare(left=left, ops=[op], comparators=[right]) if isinstance(op, compared):
            axes = [ast.unparse(each) for each in getattr(right, "elts", ())]
            if _shape_owner(left) == name and axes and not any(x[0] == "*" for x in axes):
                yield tuple(map(_axis, axes))
            ranks = f"{name}.dim()", f"{name}.ndim", f"len({name}.shape)"
            if ast.unparse(left) in ranks and ast.unparse(right).isdigit():
                yield (None,) * int(ast.unparse(right))


def _single_axes(node: ast.AST, name: str) -> Iterator[tuple[int, str]]:
    if not isinstance(node, ast.Assign):
        return
    sides = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
    # From the end, as a starred shape may come first.
    for target, value in zip(*(each[::-1] for each in sides), strict=False):
        found = re.fullmatch(rf"{name}\.(?:shape\[|size\()(-?\d)[\])]", ast.unparse(value))
        if found and (axis := _axis(ast.unparse(target))):
            yield int(found[1]), axis


def _shape_owner(node: ast.expr) -> str | None:
    found = re.fullmatch(r"(?:tuple\()?(\w+)\.(?:shape|size\(\))\)?", ast.unparse(node))
    return found[1] if found else None


def _axis(text: str) -> str | None:
    words = re.findall(r"\w+", text)
    are_plain = all(x.isdigit() or (x.isidentifier() and not keyword.iskeyword(x)) for x in words)
    return text if re.fullmatch(_AXIS, text) and text.strip("_") and are_plain else None


def _line(node: ast.AST) -> int:
    return int(vars(node)["lineno"])
