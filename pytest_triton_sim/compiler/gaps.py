"""Tells what the pinned front end lacks from a kernel's own mistakes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from pytest_triton_sim.compiler import toolchain
from pytest_triton_sim.compiler.failures import Refusal, tool_limit
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.launch import names
from pytest_triton_sim.launch.compat import lacking_feature
from pytest_triton_sim.launch.spec import Function, Launch, Value
from pytest_triton_sim.launch.syntax import called
from pytest_triton_sim.launch.values import display

#: The missing feature, by the type of the node that the front end failed on.
_SYNTAX = {ast.ListComp: "list comprehensions", ast.Starred: "unpacking with *"}
#: The missing feature, by the type of a value that could not be recorded.
_OBJECTS = {
    "ConstexprFunction": "triton.constexpr_function",
    "TensorDescriptor": "the host's TensorDescriptor",
}


def refuse_for_lack_of(feature: str, place: Place | None) -> Refusal:
    detail = f"{toolchain.FRONT_END}, the offline front end, lacks {feature}"
    return tool_limit("compiling", detail, place)


def check_values(launch: Launch) -> Refusal | None:
    """The refusal for an argument or a global of a kind that the front end does not take."""
    for name, value in launch.scalars.items():
        if name not in launch.constexprs and _kind(value) == "tuple":
            place = _first_use(launch.kernel, name)
            return refuse_for_lack_of(f"tuples as arguments, such as {name}", place)
    for function in launch.functions:
        given = launch.scalars if function is launch.kernel else {}
        for name, value in (function.globals | given).items():
            if launch.unbundled and (feature := _OBJECTS.get(_kind(value))):
                return refuse_for_lack_of(feature, _first_use(function, name))
    return None


def find_missing_feature(
    error: BaseException, node: ast.AST | None, source: str, launch: Launch
) -> str | None:
    """The feature whose lack raised an error at this node of a function's source, if any."""
    chain = list(_error_chain(error))
    for link in chain:
        if feature := lacking_feature(link):
            return feature
    if isinstance(node, ast.With):
        return f"`with {ast.unparse(getattr(node.items[0].context_expr, 'func', node.items[0]))}`"
    if isinstance(node, ast.BoolOp) and len(node.values) > 2:
        return "chains of `and` or `or` without parentheses"
    if isinstance(node, ast.Subscript) and ast.unparse(node.value) in _tuples(source, launch):
        return "indexing a tuple by a constexpr, or a constexpr that is a tuple"
    if isinstance(node, ast.Call):
        keywords = {each.arg or "" for each in node.keywords}
        if feature := names.later_keyword(called(node), keywords):
            return feature
    # Its descriptors fail their own assertions, as on a constexpr in the block's shape.
    failed = (str(each) for each in chain if isinstance(each, AssertionError))
    if any("constexpr[" in each for each in failed) and _makes_descriptor(source):
        return "tl.make_tensor_descriptor with a constexpr in its block_shape"
    return _SYNTAX.get(type(node)) if node else None


def _makes_descriptor(source: str) -> bool:
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return any("make_tensor_descriptor" in called(call) for call in calls)


def _tuples(source: str, launch: Launch) -> set[str]:
    """The names that stand for tuples in a function."""
    given = list(launch.scalars.items())
    for function in launch.functions:
        given += function.globals.items()
    found = {name for name, value in given if isinstance(display(value), list)}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple):
            found.add(ast.unparse(node.targets[0]))
    return found


def _error_chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that led to it. Triton hides them with `from None`."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _kind(value: Value) -> str:
    return str(value.get("type", value["kind"])) if isinstance(value, dict) else ""


def _first_use(function: Function, name: str) -> Place:
    nodes = ast.walk(ast.parse(function.source))
    lines = (node.lineno for node in nodes if isinstance(node, ast.Name) and node.id == name)
    return Place(function.file, function.line + min(lines, default=1) - 1)
