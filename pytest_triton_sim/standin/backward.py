"""Skips a long backward pass that cannot launch a kernel, such as that of a reference's loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from pytest_triton_sim.standin import overrides, taint
from pytest_triton_sim.standin.limits import LIMITS

#: After these, gradients go to more places than the graph shows.
_HOOKS = ("retain_grad", "register_hook", "register_post_accumulate_grad_hook")


def install() -> None:
    real_backward = torch.autograd.backward

    @functools.wraps(real_backward)
    def backward(tensors: Any, *args: Any, **kwargs: Any) -> None:
        is_plain = not (any(args[2:3]) or kwargs.get("create_graph")) and not args[3:]
        is_plain &= kwargs.get("inputs") is None and isinstance(tensors, torch.Tensor)
        is_hidden = taint.step.hides_gradients or overrides.replaces_torch()
        if not is_plain or is_hidden or (leaves := _leaves(tensors)) is None:
            real_backward(tensors, *args, **kwargs)
            return
        for leaf in leaves:
            if leaf.grad is None:
                leaf.grad = torch.ones_like(leaf)
            taint.mark(leaf.grad, "costly")

    torch.autograd.backward = backward
    for name in _HOOKS:
        setattr(torch.Tensor, name, _noting_hooks(getattr(torch.Tensor, name)))
    # A function that writes into a view is hidden in one of torch's own nodes.
    context = torch.autograd.function.FunctionCtx
    context.mark_dirty = _noting_hooks(context.mark_dirty)


def _leaves(result: Any) -> list[Any] | None:
    """The tensors that would get gradients, if the graph is long and all of it is torch's own."""
    if result.grad_fn is None:
        return None
    seen, waiting, leaves = {None, result.grad_fn}, [result.grad_fn], []
    while waiting:
        node = waiting.pop()
        if getattr(torch._C._functions, type(node).__name__, None) is not type(node):
            return None
        if hasattr(node, "variable"):
            leaves.append(node.variable)
        new = {each for each, _ in node.next_functions} - seen
        seen |= new
        waiting += new
    return leaves if len(seen) > LIMITS.backward_nodes else None


def _noting_hooks(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def noted(*args: Any, **kwargs: Any) -> Any:
        taint.step.hides_gradients = True
        return method(*args, **kwargs)

    return noted
