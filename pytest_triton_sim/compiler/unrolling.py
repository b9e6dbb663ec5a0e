"""Counts a kernel's operations, and finds the loop that most of them were unrolled from."""

from __future__ import annotations

import ast
import re
from collections import Counter

from pytest_triton_sim.compiler.ir import locations
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.launch.spec import Function, Launch
from pytest_triton_sim.launch.syntax import called

_OPERATION = re.compile(r"^\s+(?:%|\"?\w+\.)", re.MULTILINE)
_ALIAS = re.compile(r"^(#loc\d*) = (.*)$", re.MULTILINE)
_LOCATION = re.compile(r"^\s.* loc\((#loc\d*)\)$", re.MULTILINE)


def count_operations(ir: str) -> int:
    """The operations in the text of any MLIR."""
    return len(_OPERATION.findall(ir))


def unrolls(launch: Launch) -> bool:
    return any(map(_unrolled_loops, launch.functions))


def longest_part(launch: Launch, ttir: str | None) -> tuple[Place, bool]:
    """The unrolled loop or the line that gives most operations, and whether it is such a loop.

    Without Triton's IR, it is the first unrolled loop.
    """
    loops = {
        Place(function.file, function.line + line - 1): head
        for function in launch.functions
        for head, lines in _unrolled_loops(function)
        for line in lines
    }
    aliases, counts = dict(_ALIAS.findall(ttir or "")), Counter[Place]()
    for location, count in Counter(_LOCATION.findall(ttir or "")).items():
        own = [each for each in locations.frames(location, aliases) if launch.function_at(*each)]
        heads = [loops[each] for each in own if each in loops]
        for place in heads[-1:] or own[:1]:
            counts[place] += count
    first = next(iter(loops.values()), Place(launch.kernel.file, launch.kernel.line))
    place = max(counts, key=lambda each: counts[each], default=first)
    return place, place in loops


def _unrolled_loops(function: Function) -> list[tuple[Place, range]]:
    """Each outermost unrolled loop, with its lines in the function's source."""
    found: list[tuple[Place, range]] = []
    for node in ast.walk(ast.parse(function.source)):
        if not (isinstance(node, ast.For) and isinstance(node.iter, ast.Call)):
            continue
        has_factor = any(each.arg == "loop_unroll_factor" for each in node.iter.keywords)
        is_unrolled = has_factor or called(node.iter) not in ("range", "parallel")
        if is_unrolled and not any(node.lineno in lines for _, lines in found):
            head = Place(function.file, function.line + node.lineno - 1)
            found.append((head, range(node.lineno, (node.end_lineno or node.lineno) + 1)))
    return found
