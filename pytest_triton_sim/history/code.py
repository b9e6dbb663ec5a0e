"""Compares two versions of a kernel's source."""

from __future__ import annotations

import ast
import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_triton_sim.discovery.top_level import read_module
from pytest_triton_sim.model import Source

_BLOCKS = ("body", "orelse")


def is_same_code(old: Sequence[Source], new: Sequence[Source]) -> bool:
    """Whether they differ at most in comments, layout and the names of variables."""
    if [each.text for each in old] == [each.text for each in new]:
        return True
    return list(map(_code, old)) == list(map(_code, new))


def difference(old: Sequence[Source], new: Sequence[Source]) -> tuple[str, ...]:
    """The lines that have gone, after a `-`, and those that are new, after a `+`."""
    before, after = ([x for each in side for x in each.text.splitlines()] for side in (old, new))
    lines = list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]
    return tuple(line for line in lines if not line.startswith("@@"))


def is_rewritten(file: str, line: int, old: Sequence[Source], new: Sequence[Source]) -> bool:
    """Whether the statement on a line of the old version has another form or place in the new.

    Other numbers or names are the same form. The statements that compute its operands count too, if
    the kernel has lost an operation: a cure takes one away, and does not only add.
    """
    forms = [form for source in new for form, _ in _statements(_parse(source), 0)]
    for source in old:
        own_line = line - source.line + 1
        if source.file != file or not 0 < own_line <= source.text.count("\n") + 1:
            continue
        statements = list(_statements(_parse(source), 0))
        holding = [x for x, (_, node) in enumerate(statements) if node.lineno <= own_line]
        if not holding:
            continue
        matcher = difflib.SequenceMatcher(None, [form for form, _ in statements], forms, False)
        kept = {x for at, _, size in matcher.get_matching_blocks() for x in range(at, at + size)}
        if holding[-1] not in kept:
            return True
        operands = _with_operands(holding[-1], [x for _, x in statements])
        has_lost = _count_words(form for form, _ in statements) - _count_words(forms)
        return bool(has_lost) and not kept.issuperset(operands)
    return False


def _count_words(forms: Iterable[str]) -> Counter[str]:
    return Counter(word for form in forms for word in form.split())


def _parse(source: Source) -> ast.Module:
    try:
        return ast.parse(source.text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _code(source: Source) -> object:
    statements = read_module(Path(source.file), _parse(source)).statements
    return [each.code for each in statements] or source.text


def _statements(node: ast.AST, depth: int) -> Iterator[tuple[str, ast.stmt]]:
    """Yields each statement in the order of its lines, after its form and its depth."""
    for block in _BLOCKS:
        for statement in getattr(node, block, ()):
            yield f"{depth} {_form(statement)}", statement
            yield from _statements(statement, depth + 1)


def _head(statement: ast.stmt) -> list[ast.AST]:
    """The nodes of a statement, without those of the statements in it."""
    parts = (x for x in ast.iter_child_nodes(statement) if not isinstance(x, ast.stmt))
    return [] if isinstance(statement, ast.FunctionDef) else [x for p in parts for x in ast.walk(p)]


def _form(statement: ast.stmt) -> str:
    nodes = (statement, *_head(statement))
    return " ".join(getattr(x, "attr", None) or type(x).__name__ for x in nodes)


def _with_operands(index: int, statements: Sequence[ast.stmt]) -> set[int]:
    """The indices of a statement, and of the earlier ones from which it takes values."""
    statement, found = statements[index], {index}
    nodes = _head(statement)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        # For a store it is the address that matters. Its value comes from all the kernel.
        nodes = [x for address in statement.value.args[:1] for x in ast.walk(address)]
    wanted = _names(nodes, ast.Load)
    for earlier in reversed(range(index)):
        if not wanted.isdisjoint(_names(_head(statements[earlier]), ast.Store)):
            found.add(earlier)
            wanted |= _names(_head(statements[earlier]), ast.Load)
    return found


def _names(nodes: Sequence[ast.AST], context: type[ast.expr_context]) -> set[str]:
    return {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, context)}
