"""Tell Triton's jit functions from other functions."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.names import Resolver
from pytest_triton_sim.discovery.outline import Outline, Reference, Scope

_JIT_NAMES = ("jit", "JITFunction")


def jit_functions(outline: Outline, resolver: Resolver) -> Iterator[Scope]:
    """The functions that this module hands to Triton's jit, by decorator or by call."""
    for scope in outline.scopes:
        if scope.kind == "function" and any(is_jit(each, resolver) for each in scope.decorators):
            yield scope
        for application in scope.applications:
            if applies_jit(application.function, resolver):
                for target in resolver.at(application.argument):
                    if isinstance(target, Scope) and target.kind == "function":
                        yield target


def applies_jit(function: Reference, resolver: Resolver) -> bool:
    return "jit" in function.name[-1].lower() and is_jit(function, resolver)


def is_jit(decorator: Reference, resolver: Resolver) -> bool:
    targets = resolver.at(decorator)
    outside = [target for target in targets if not isinstance(target, Scope)]
    # Where the trail ends in a value, as in `triton = lazy_import(...)`, go by the spelling.
    return any(map(_names_jit, outside or [decorator.name]))


def _names_jit(name: Dotted) -> bool:
    """`triton.jit` and `triton.runtime.jit`, also as `vllm.triton_utils.triton.jit` and such."""
    if len(name) < 2 or name[-1] not in _JIT_NAMES:
        return False
    return name[0] == "triton" or "triton" in name[-2] or name[-2] == "gluon"
