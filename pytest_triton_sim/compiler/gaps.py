"""Names what the pinned front end refuses, and which release takes it, as read from their source.

What the chosen release takes is a tool limit. What it refuses too is the kernel's error.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.compiler import toolchain
from pytest_triton_sim.compiler.failures import TYPES_FIX, Refusal, kernel_error, tool_limit
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.releases import Release
from pytest_triton_sim.launch import names
from pytest_triton_sim.launch.compat import lacking_feature
from pytest_triton_sim.launch.spec import Function, Launch, Value
from pytest_triton_sim.launch.syntax import called
from pytest_triton_sim.launch.values import display


@dataclass(frozen=True)
class Gap:
    """Something that the pinned front end refuses."""

    feature: str
    #: How to do without it.
    fix: str
    #: The first release that takes it on a 910B or 910_93, or None if none does.
    since: str | None = None

    def refusal(self, release: Release, place: Place | None) -> Refusal:
        if self.since and release.is_from(self.since):
            detail = f"{toolchain.FRONT_END}, the offline front end, lacks {self.feature}"
            return tool_limit("compiling", detail, place)
        fix = f"{self.fix}, or use {self.since} or later" if self.since else self.fix
        return kernel_error(
            f"triton-ascend {release.name} does not take {self.feature}", fix, place
        )


_WITHOUT = "write it with other functions"
_SEPARATELY = "use a variable for each member"
_LEAVING = "put the rest under an `if`, or loop with `while` and a flag"
_CHAIN = Gap("chains of `and` or `or`", "add parentheses, as in `(a and b) and c`")
_INDEXED = Gap("indexing a tuple by a constexpr, or a constexpr that is a tuple", _SEPARATELY)
_RETURN_IN_LOOP = Gap("`return` in a loop, or in a function that a loop calls", _LEAVING)
_DESCRIPTOR = Gap(
    "tl.make_tensor_descriptor with a constexpr in its block_shape",
    "load through tl.make_block_ptr",
    "3.2.1",
)
_EMPTY_LIBDEVICE = Gap(
    "triton.language.extra.libdevice, whose functions are empty",
    f"import libdevice from {names.CANN}",
)
#: By the type of the node that the front end failed on.
_SYNTAX: dict[type[ast.AST], Gap] = {
    ast.ListComp: Gap("list comprehensions", "write the members out, or loop with tl.static_range"),
    ast.Starred: Gap("unpacking with *", "pass the members one by one"),
    ast.Break: Gap("`break`", _LEAVING),
    ast.Continue: Gap("`continue`", "put the rest of the round under an `if`"),
    ast.Lambda: Gap("`lambda`", "define a function with triton.jit"),
    ast.Dict: Gap("dictionaries", _SEPARATELY),
}
#: By the type of a value that could not be recorded.
_OBJECTS = {
    "ConstexprFunction": Gap(
        "triton.constexpr_function", "compute the value on the host, and pass it as a constexpr"
    ),
    "TensorDescriptor": Gap(
        "the host's TensorDescriptor", "pass the tensor, and load through tl.make_block_ptr"
    ),
}
#: The members of 3.2.1's modules that came later, and those that only a 950 has.
_OF_3_2_2 = ("extension.EVENT_ID", "extension.SYNC_HINT", "extension.SyncEventSlot")
_OF_THE_950 = ("extension.copy", "extension.fixpipe", "extension.Fixpipe", "libdevice.float_as_int")
#: The functions that take more types from 3.2.1 on: which, and how to do without.
_MORE_TYPES = {
    "umulhi": Gap("tl.umulhi of 64-bit integers", "multiply 32-bit halves", "3.2.1"),
    "fma": Gap("tl.fma of integers", "write a * b + c", "3.2.1"),
}


def check_values(launch: Launch) -> tuple[Gap, Place] | None:
    """An argument or a global of a kind that the front end does not take, and its first use."""
    for name, value in launch.scalars.items():
        if name not in launch.constexprs and _kind(value) == "tuple":
            gap = Gap(f"tuples as arguments, such as {name}", "pass the members one by one")
            return gap, _first_use(launch.kernel, name)
    for function in launch.functions:
        given = launch.scalars if function is launch.kernel else {}
        for name, value in (function.globals | given).items():
            if launch.unbundled and _kind(value) in _OBJECTS:
                return _OBJECTS[_kind(value)], _first_use(function, name)
    return None


def find(error: BaseException, node: ast.AST | None, source: str, launch: Launch) -> Gap | None:
    """What raised an error at this node of a function's source, if that is known."""
    if node and (parameter := _find_annotated(node, source)):
        return _of_annotation(parameter)
    chain = list(_error_chain(error))
    for link in chain:
        if feature := lacking_feature(link):
            return _of_name(feature)
    if isinstance(node, ast.Call) and (gap := _of_call(node, chain[-1])):
        return gap
    # Its descriptors fail their own assertions, as on a constexpr in the block's shape.
    failed = (str(each) for each in chain if isinstance(each, AssertionError))
    if any("constexpr[" in each for each in failed) and _makes_descriptor(source):
        return _DESCRIPTOR
    if "cannot convert None" in str(chain[-1]) and _uses_empty_libdevice(launch):
        return _EMPTY_LIBDEVICE
    if "Cannot have `return`" in str(chain[-1]):
        return _RETURN_IN_LOOP
    return _of_syntax(node, source, launch) if node else None


def find_misread_annotation(error: BaseException, parameters: Iterable[Any]) -> Gap | None:
    """The annotation of a kernel's parameter that raised an error, if one did.

    Triton 3.2 takes whatever follows `int` in an annotation for a number of bits.
    """
    for each in parameters:
        if isinstance(error, KeyError) and error.args == (each.annotation_type,):
            return _of_annotation(each.name)
    return None


def _of_annotation(parameter: str) -> Gap:
    return Gap(f"the annotation of {parameter}", "leave it out")


def _find_annotated(node: ast.AST, source: str) -> str | None:
    """The parameter whose annotation a node of a function's source is part of."""
    start = getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
    parameters = (each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.arg))
    for each in parameters:
        end = each.end_lineno or 0, each.end_col_offset or 0
        if each.annotation and (each.lineno, each.col_offset) <= start < end:
            return each.arg
    return None


def _of_name(feature: str) -> Gap:
    if feature.endswith("(dtype=...)"):
        return Gap(feature, "convert its operand with .to() first")
    if feature.endswith("=...)"):
        return Gap(feature, "leave that keyword out")
    if feature.startswith(_OF_THE_950):
        return Gap(f"{feature} for this chip", f"only a 950 has it, so {_WITHOUT}")
    if feature.startswith(_OF_3_2_2):
        return Gap(feature, _WITHOUT, "3.2.2")
    return Gap(feature, _WITHOUT, "3.2.1" if feature.startswith(names.OF_3_2_1) else None)


def _of_call(call: ast.Call, error: BaseException) -> Gap | None:
    name, keywords = called(call), {each.arg or "" for each in call.keywords}
    if feature := names.later_keyword(name, keywords):
        return _of_name(feature)
    if isinstance(error, TypeError) and name == "to" and "overflow_mode" in keywords:
        return Gap("to(overflow_mode=...)", "give that keyword to tl.cast", "3.2.1")
    if isinstance(error, NotImplementedError) and name == "static_assert":
        return Gap("tl.static_assert of a value that is no constexpr", "use tl.device_assert")
    if isinstance(error, ValueError):
        if str(error).endswith("got fp64") or str(error).startswith(("unexpected type fp", "[fp8")):
            return Gap("fp8 or fp64 for this chip", TYPES_FIX)
        if str(error).startswith("Expected dtype"):
            return _MORE_TYPES.get(name)
    return None


def _of_syntax(node: ast.AST, source: str, launch: Launch) -> Gap | None:
    match node:
        case ast.With(items=[ast.withitem(context_expr=context), *_]):
            feature = f"`with {ast.unparse(getattr(context, 'func', context))}`"
            return Gap(feature, "leave the `with` out", "3.2.1")
        case ast.BoolOp(values=[_, _, _, *_]):
            return _CHAIN
        case ast.Compare(ops=[_, _, *_]):
            return Gap("chains of comparisons", "write (a < b) & (b < c)")
        case ast.Compare(ops=[ast.In() | ast.NotIn()]):
            return Gap("`in`", "compare with == for each member")
        case ast.BinOp(op=ast.Pow()):
            return Gap("`**` of tiles", "multiply, or use libdevice.pow")
        case ast.Assign(targets=[_, _, *_]):
            return Gap("chains of assignments", "assign one name at a time")
        case ast.Subscript(ctx=ast.Store()):
            return Gap("assigning to an element", "make a new tile with tl.where")
        case ast.Subscript(value=value) if ast.unparse(value) in _tuples(source, launch):
            return _INDEXED
        case ast.For(iter=over) if not isinstance(over, ast.Call):
            return Gap("loops over a list or a tuple", "loop with range or tl.static_range")
    return _SYNTAX.get(type(node))


def _uses_empty_libdevice(launch: Launch) -> bool:
    used = (value for function in launch.functions for value in function.globals.values())
    module = f"{names.LANGUAGE}.extra.libdevice"
    return any(isinstance(value, dict) and value.get("module") == module for value in used)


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
