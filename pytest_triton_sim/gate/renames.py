"""Follows kernels that were moved or renamed, where only one reading is possible."""

from __future__ import annotations

import ast
import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping

from pytest_triton_sim.model import KernelResult

#: Gives the traits of a kernel by its id. Two kernels that share a trait may be the same.
Traits = Callable[[str], Iterable[Hashable]]


def follow(
    gone: Mapping[str, str], new: Mapping[str, str], *evidence: tuple[Traits, Traits]
) -> dict[str, str]:
    """Map the id of each gone kernel to a new one, if those two match each other and no other.

    `gone` and `new` give each kernel's name by its id. Kernels are first matched by name, and the
    rest by each piece of `evidence` in turn. A piece is two functions: one gives the traits of a
    gone kernel, and the other those of a new kernel.
    """
    moved: dict[str, str] = {}
    names: tuple[Traits, Traits] = (lambda id: [gone[id]], lambda id: [new[id]])
    for traits_of_gone, traits_of_new in (names, *evidence):
        unmatched, unclaimed = set(gone) - moved.keys(), set(new) - set(moved.values())
        if not unmatched or not unclaimed:
            break
        new_by_trait = defaultdict(set)
        for new_id in unclaimed:
            for trait in traits_of_new(new_id):
                new_by_trait[trait].add(new_id)
        matches: dict[str, set[str]] = {}
        for old_id in sorted(unmatched):
            matches[old_id] = set().union(*(new_by_trait[t] for t in traits_of_gone(old_id)))
        claims = Counter(new_id for found in matches.values() for new_id in found)
        for old_id, found in matches.items():
            for new_id in found:
                if len(found) == 1 and claims[new_id] == 1:
                    moved[old_id] = new_id
    return moved


def code_of(function: ast.FunctionDef) -> str:
    """A function's code without its name, decorators, comments and layout."""
    bare = copy.copy(function)
    bare.name, bare.decorator_list = "_", []
    return ast.unparse(bare)


def code_in(row: KernelResult) -> list[str]:
    """The code of a row's kernel, or an empty list if the row does not have it."""
    if not row.sources:
        return []
    try:
        module = ast.parse(row.sources[0].text)
    except (SyntaxError, ValueError):
        return []
    return [code_of(each) for each in module.body if isinstance(each, ast.FunctionDef)]
