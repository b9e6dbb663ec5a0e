"""Parses affine maps into functions; semi-affine ones too, which multiply or divide by symbols."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Sequence

Expression = Callable[[Sequence[int]], int]

_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS: dict[str, Callable[[int, int], int]] = {
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: -(-a // b),
    "mod": operator.mod,
}


@functools.cache
def parse(text: str) -> tuple[Expression, ...]:
    """One function for each result of `affine_map<(d0)[s0] -> (...)>`, over all its operands."""
    head, _, body = text.partition("->")
    names = re.findall(r"\b[ds]\d+\b", head)
    tokens = re.findall(r"\w+|\S", body)[::-1]
    results = []
    while tokens.pop() in "(,":
        results.append(_chain(tokens, names, _SUMS))
    return tuple(results)


def _chain(
    tokens: list[str], names: list[str], operators: dict[str, Callable[[int, int], int]]
) -> Expression:
    def operand() -> Expression:
        return _chain(tokens, names, _PRODUCTS) if operators is _SUMS else _atom(tokens, names)

    left = operand()
    while tokens[-1] in operators:
        left = _combine(operators[tokens.pop()], left, operand())
    return left


def _atom(tokens: list[str], names: list[str]) -> Expression:
    token = tokens.pop()
    if token == "(":
        inner = _chain(tokens, names, _SUMS)
        tokens.pop()
        return inner
    if token == "-":
        return _combine(operator.sub, lambda _: 0, _atom(tokens, names))
    if token in names:
        return operator.itemgetter(names.index(token))
    number = int(token)
    return lambda _: number


def _combine(apply: Callable[[int, int], int], left: Expression, right: Expression) -> Expression:
    return lambda operands: apply(left(operands), right(operands))
