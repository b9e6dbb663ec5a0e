"""Tell Triton's jit functions from other functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.names import Resolver, Target
from pytest_triton_sim.discovery.outline import Outline, Reference, Scope

_OTHER_COMPILERS = frozenset(
    {"numba", "cutlass", "cute", "tilelang", "jax", "torch", "mindspore", "paddle", "cupyx"}
)


def jit_functions(outline: Outline, resolver: Resolver) -> Iterator[Scope]:
    """The functions that this module hands to Triton's jit, by decorator or by call."""

    def jits(decorator: Reference, function: Scope) -> bool:
        return _is_jit(decorator, resolver) or any(
            _wraps_jit(target, resolver)
            if isinstance(target, Scope)
            else _is_unknown_jit(target) and _speaks_triton(function, resolver)
            for target in resolver.at(decorator)
        )

    return _decorated(outline.scopes, jits, resolver)


def _decorated(
    scopes: Iterable[Scope], jits: Callable[[Reference, Scope], bool], resolver: Resolver
) -> Iterator[Scope]:
    for scope in scopes:
        if scope.kind == "function" and any(jits(each, scope) for each in scope.decorators[::-1]):
            yield scope
        for call in scope.applications:
            named = (each for each in resolver.at(call.argument) if isinstance(each, Scope))
            yield from (
                each for each in named if each.kind == "function" and jits(call.function, each)
            )


def _is_jit(decorator: Reference, resolver: Resolver) -> bool:
    if targets := resolver.at(decorator):
        return any(map(_names_jit, targets))
    # The trail ends in a value, as in `triton = lazy_import(...)`: go by the spelling.
    return decorator.name[-2:] == ("triton", "jit")


def _names_jit(target: Target) -> bool:
    """`triton.jit` and `triton.runtime.jit`, also as `vllm.triton_utils.triton.jit` and such."""
    if isinstance(target, Scope) or len(target) < 2 or target[-1] not in ("jit", "JITFunction"):
        return False
    return target[0] == "triton" or target[-2].startswith("triton") or target[-2] == "gluon"


def _wraps_jit(function: Scope, resolver: Resolver) -> bool:
    """A project's own decorator: it uses Triton's jit, and not on a function that we can see."""
    scopes = [function, *function.inner]
    return (
        function.kind == "function"
        and any(
            name[-1] == "jit" and any(map(_names_jit, resolver.anywhere(scope, name)))
            for scope in scopes
            for name in scope.uses
        )
        and not any(_decorated(scopes, lambda each, _: _is_jit(each, resolver), resolver))
    )


def _is_unknown_jit(name: Dotted) -> bool:
    """It comes from a package that we cannot read, which may re-export Triton's."""
    return name[-1] == "jit" and _OTHER_COMPILERS.isdisjoint(name)


def _speaks_triton(function: Scope, resolver: Resolver) -> bool:
    return any(
        target[:2] == ("triton", "language") or target[-2:-1] == ("tl",)
        for name in function.uses
        for target in resolver.anywhere(function, name)
        if not isinstance(target, Scope)
    )
