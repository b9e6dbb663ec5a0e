"""Works out the arguments of a test's call: of a wrapper, or of the kernel itself."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.discovery.expressions import defaults, parameters
from pytest_triton_sim.launch.facts import KernelFacts
from pytest_triton_sim.launch.syntax import called
from pytest_triton_sim.scaffold import shapes
from pytest_triton_sim.scaffold.shapes import Shape
from pytest_triton_sim.scaffold.wrappers import Wrapper

#: Attributes that show a value to be a tensor.
_OF_TENSORS = frozenset(
    """
    T clone contiguous cpu cumsum data data_ptr detach device dim dtype element_size expand flatten
    float half int is_contiguous is_cuda is_floating_point is_npu item long max min ndim new_empty
    new_full new_zeros npu numel permute reshape shape size squeeze stride sum to tolist transpose
    unsqueeze view
    """.split()  # noqa: SIM905
)
#: Where the code does not show that a tensor holds integers, its name may.
_NAMED_AS_INDICES = re.compile(
    r"(?i)(^|_)(idx|index|indices|ids|(seq)?lens|lengths|loc|offsets|positions|slots?|tables?"
    r"|argmax|labels?|num|counts?|token)(_|$)"
)
_SCALARS = re.compile(r"(Optional\[)?(int|float|bool|str)\b")


@dataclass(frozen=True)
class Argument:
    """One argument of the test's call."""

    name: str
    is_tensor: bool = False
    #: The source text of a value that is no tensor. None is left for the user to fill in.
    value: str | None = None
    #: A tensor's axes, if the source tells their number.
    shape: Shape | None = None
    #: An earlier tensor whose shape this one must have.
    like: str | None = None
    dtype: str | None = None
    #: Whether the values of this tensor steer the kernel.
    indices: bool = False
    #: What else the source says of it.
    remark: str = ""
    #: The attributes that it must have, if it is an object.
    needs: tuple[str, ...] = ()


def for_wrapper(
    wrapper: Wrapper, lines: Sequence[str], kernel: ast.FunctionDef, facts: KernelFacts
) -> list[Argument]:
    """The arguments of a call of a wrapper, whose file has these `lines`.

    A parameter whose default is no literal is left out, so that the default applies.
    """
    function, given = wrapper.function, defaults(wrapper.function)
    passed = _bind(wrapper.launch, kernel) if wrapper.launch else {}

    def passed_for(names: frozenset[str]) -> set[str]:
        return {name for each in names & passed.keys() for name in _origins(passed[each], function)}

    pointers, indices = passed_for(facts.pointers), passed_for(facts.indices)
    found: list[Argument] = []
    for parameter in parameters(function):
        name, default = parameter.arg, given.get(parameter.arg)
        if (wrapper.is_autograd and name == "ctx") or (default and not _is_literal(default)):
            continue
        kind = ast.unparse(parameter.annotation) if parameter.annotation else ""
        remark, used = _remark(parameter, function, lines), _attributes(name, function)
        is_tensor = _is_tensor(name, function, wrapper.module) or (not kind and name in pointers)
        if default and not (is_tensor and _is_always_used(name, function)):
            remark = _joined("an optional tensor" if is_tensor else "", remark)
            found.append(Argument(name, value=ast.unparse(default), remark=remark))
        elif is_tensor and not re.match(r"(?i)(list|tuple|sequence)\[", kind):
            earlier = {each.name for each in found if each.is_tensor}
            found.append(_tensor(name, function, remark, earlier, name in indices, kind))
        else:
            if not kind and name in map(ast.unparse, passed.values()):
                kind = "a scalar"
            elif not kind and not used:
                kind = "the source gives no type"
            needs = () if _SCALARS.match(kind) else tuple(sorted(used))
            found.append(Argument(name, remark=_joined(kind, remark), needs=needs))
    return found


def for_kernel(
    kernel: ast.FunctionDef,
    lines: Sequence[str],
    facts: KernelFacts,
    supplied: Collection[str],
    launch: ast.Call | None,
) -> list[Argument]:
    """The arguments of a launch of the kernel itself, but for those `supplied` by its decorators.

    A `launch` elsewhere shows literals, and which scalars are strides or sizes of a tensor.
    """
    given = _bind(launch, kernel) if launch else {}
    passed = defaults(kernel) | given
    tensors = {ast.unparse(passed[name]): name for name in sorted(facts.pointers & passed.keys())}
    found = []
    for parameter in parameters(kernel):
        name, value = parameter.arg, passed.get(parameter.arg)
        argument = Argument(name, remark=_remark(parameter, kernel, lines))
        text = ast.unparse(value) if value else ""
        of_tensor = re.fullmatch(r"(\w+)(\.(?:stride\(|size\(|shape\[|numel\()-?\d*[\])])", text)
        if value and _is_literal(value):
            found.append(replace(argument, value=text))
        elif name in facts.pointers:
            found.append(_tensor(name, kernel, argument.remark, set(), name in facts.indices, ""))
        elif of_tensor and of_tensor[1] in tensors:
            found.append(replace(argument, value=tensors[of_tensor[1]] + of_tensor[2]))
        elif name not in supplied and (name in given or name not in passed):
            kind = ast.unparse(parameter.annotation) if parameter.annotation else ""
            elsewhere = f"passed {text} elsewhere" if text not in ("", name) else ""
            found.append(replace(argument, remark=_joined(kind, elsewhere, argument.remark)))
    return found


def _bind(call: ast.Call, function: ast.FunctionDef) -> dict[str, ast.expr]:
    """A call's arguments by parameter, as far as no `*` hides them."""
    starred = (at for at, each in enumerate(call.args) if isinstance(each, ast.Starred))
    names = (each.arg for each in parameters(function))
    given = dict(zip(names, call.args[: next(starred, None)], strict=False))
    return given | {each.arg: each.value for each in call.keywords if each.arg}


def _joined(*remarks: str) -> str:
    return "; ".join(filter(None, remarks))


def _tensor(
    name: str, function: ast.FunctionDef, remark: str, earlier: set[str], indices: bool, kind: str
) -> Argument:
    shape = shapes.shape_of(name, function, remark)
    like = next((each for each in shapes.like(name, function) if each in earlier), None)
    dtype = shapes.dtype_of(name, function, remark)
    if not dtype and "LongTensor" in kind:
        dtype = "torch.int64"
    if not shape and not like:
        remark = _joined(*shapes.read_axes(name, function), remark)
    if re.fullmatch(r"[\[(][^\])]*[\])]", remark) and shape and None not in shape:
        remark = ""  # It only repeats the shape.
    if not dtype and _NAMED_AS_INDICES.search(name):
        indices = True
    return Argument(name, True, None, shape, like, dtype, indices, remark)


def _is_tensor(name: str, function: ast.FunctionDef, module: ast.Module, depth: int = 2) -> bool:
    """Whether a parameter is declared or used as a tensor, here or where it is passed on to."""
    (annotation,) = (each.annotation for each in parameters(function) if each.arg == name)
    kind = ast.unparse(annotation) if annotation else ""
    if "Tensor" in kind or _SCALARS.match(kind):
        return "Tensor" in kind
    if _attributes(name, function) & _OF_TENSORS:
        return True
    others = {each.name: each for each in module.body if isinstance(each, ast.FunctionDef)}
    for call in ast.walk(function) if depth else ():
        if isinstance(call, ast.Call) and (callee := others.get(ast.unparse(call.func))):
            bound = _bind(call, callee)
            for each in parameters(callee):
                is_passed = getattr(bound.get(each.arg), "id", None) == name
                if is_passed and _is_tensor(each.arg, callee, module, depth - 1):
                    return True
    return False


def _origins(value: ast.expr, function: ast.FunctionDef) -> set[str]:
    """The names of which a value is a view or a copy, through the function's assignments."""
    found = _viewed(value)
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    for node in sorted(assignments, key=lambda each: -each.lineno):
        if found.intersection(map(ast.unparse, node.targets)):
            found |= _viewed(node.value)
    return found


def _viewed(node: ast.expr) -> set[str]:
    match node:
        case ast.Name(id=name):
            return {name}
        case ast.Call(func=ast.Attribute(value=owner)) if not called(node).startswith("new_"):
            return _viewed(owner)
        case ast.Subscript(value=owner):
            return _viewed(owner)
        case ast.IfExp(body=body, orelse=other):
            return _viewed(body) | _viewed(other)
    return set()


def _attributes(name: str, function: ast.FunctionDef) -> set[str]:
    nodes = (node for node in ast.walk(function) if isinstance(node, ast.Attribute))
    return {node.attr for node in nodes if getattr(node.value, "id", None) == name}


def _is_always_used(name: str, function: ast.FunctionDef) -> bool:
    """Whether a tensor with a default is needed all the same: it is read, and never tested."""
    tested = rf"\b{name} is (not )?None|\bif (not )?{name}\b(?!\.)"
    return bool(_attributes(name, function)) and not re.search(tested, ast.unparse(function))


def _is_literal(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except (TypeError, ValueError):
        return re.fullmatch(r"torch\.\w+", ast.unparse(node)) is not None
    return True


def _remark(parameter: ast.arg, function: ast.FunctionDef, lines: Sequence[str]) -> str:
    """The comment beside a parameter that has a line to itself, else its line of the docstring."""
    is_alone = sum(each.lineno == parameter.lineno for each in parameters(function)) == 1
    if is_alone and (comment := lines[parameter.lineno - 1].partition("#")[2].strip()):
        return comment
    entry = rf"(?m)^[ \t*-]*(?::param )?`*{parameter.arg}`*(?: \(.*\))? ?:\s*(.+)"
    found = re.search(entry, ast.get_docstring(function) or "")
    return found[1].replace("`", "").strip() if found else ""
