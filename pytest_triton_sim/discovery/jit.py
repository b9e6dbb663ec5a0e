"""Tells Triton's jit functions from other functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.outline import LexicalScope, Outline, Reference
from pytest_triton_sim.discovery.resolver import Referent, Resolver

_OTHER_COMPILERS = frozenset(
    {"numba", "cutlass", "cute", "tilelang", "jax", "torch", "mindspore", "paddle", "cupyx"}
)


def jit_functions(outline: Outline, resolver: Resolver) -> Iterator[LexicalScope]:
    """The functions that this module hands to Triton's jit, by decorator or by call."""

    def jits(decorator: Reference, function: LexicalScope) -> bool:
        return _is_jit(decorator, resolver) or any(
            _wraps_jit(found, resolver)
            if isinstance(found, LexicalScope)
            else _is_unknown_jit(found) and _uses_tl(function, resolver)
            for found in resolver.at(decorator)
        )

    return _decorated(outline.scopes, jits, resolver)


def _decorated(
    scopes: list[LexicalScope], jits: Callable[[Reference, LexicalScope], bool], resolver: Resolver
) -> Iterator[LexicalScope]:
    for scope in scopes:
        if scope.kind == "function" and any(jits(each, scope) for each in scope.decorators[::-1]):
            yield scope
        for call in scope.decorator_calls:
            named = (f for f in resolver.at(call.argument) if isinstance(f, LexicalScope))
            yield from (f for f in named if f.kind == "function" and jits(call.function, f))


def _is_jit(decorator: Reference, resolver: Resolver) -> bool:
    if referents := resolver.at(decorator):
        return any(map(_is_tritons_jit, referents))
    # The trail ends in a value, as in `triton = lazy_import(...)`: go by the spelling.
    return decorator.name[-2:] == ("triton", "jit")


def _is_tritons_jit(found: Referent) -> bool:
    """Whether this is `triton.jit` or `triton.runtime.jit`, also as `vllm.utils.triton.jit`."""
    if isinstance(found, LexicalScope) or len(found) < 2 or found[-1] not in ("jit", "JITFunction"):
        return False
    return found[0] == "triton" or found[-2].startswith("triton") or found[-2] == "gluon"


def _wraps_jit(function: LexicalScope, resolver: Resolver) -> bool:
    """Whether this is a project's own jit: it uses Triton's, but on no function that we see."""
    scopes = [function, *function.inner]
    return (
        function.kind == "function"
        and any(
            name[-1] == "jit" and any(map(_is_tritons_jit, resolver.anywhere(scope, name)))
            for scope in scopes
            for name in scope.uses
        )
        and not any(_decorated(scopes, lambda each, _: _is_jit(each, resolver), resolver))
    )


def _is_unknown_jit(name: Dotted) -> bool:
    """Whether this is the `jit` of a package that we cannot read, which may re-export Triton's."""
    return name[-1] == "jit" and _OTHER_COMPILERS.isdisjoint(name)


def _uses_tl(function: LexicalScope, resolver: Resolver) -> bool:
    return any(
        found[:2] == ("triton", "language") or found[-2:-1] == ("tl",)
        for name in function.uses
        for found in resolver.anywhere(function, name)
        if not isinstance(found, LexicalScope)
    )
