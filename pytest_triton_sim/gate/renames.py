"""Follows kernels that were moved or renamed, where only one reading is possible."""

from __future__ import annotations

import ast
import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable

from pytest_triton_sim.model import KernelResult

#: Gives the traits of a kernel by its id. Two kernels that share a trait may be the same.
Traits = Callable[[str], Iterable[Hashable]]


def follow(
    gone: Collection[str], new: Collection[str], *evidence: tuple[Traits, Traits]
) -> dict[str, str]:
    """The new id of each gone kernel that has exactly one match, which has no other.

    Each piece of `evidence` gives the traits of gone kernels and of new ones; the best goes first.
    """
    moved: dict[str, str] = {}
    for of_gone, of_new in ((_name, _name), *evidence):
        left, free = set(gone) - moved.keys(), set(new) - set(moved.values())
        if not left or not free:
            break
        with_trait = defaultdict(set)
        for id in free:
            for trait in of_new(id):
                with_trait[trait].add(id)
        matches = {id: {each for t in of_gone(id) for each in with_trait[t]} for id in sorted(left)}
        claims = Counter(each for found in matches.values() for each in found)
        single = {id: found.pop() for id, found in matches.items() if len(found) == 1}
        moved |= {id: each for id, each in single.items() if claims[each] == 1}
    return moved


def code_of(function: ast.FunctionDef) -> str:
    """A function's code without its name, decorators, comments and layout."""
    bare = copy.copy(function)
    bare.name, bare.decorator_list = "_", []
    return ast.unparse(bare)


def code_in(row: KernelResult) -> list[str]:
    """The code of a row's kernel, if the row has it."""
    try:
        trees = [ast.parse(source.text) for source in row.sources[:1]]
    except (SyntaxError, ValueError):
        return []
    return [code_of(each) for t in trees for each in t.body if isinstance(each, ast.FunctionDef)]


def _name(id: str) -> list[str]:
    return [id.rpartition("::")[2].partition("#")[0]]
