"""Common operators of torch_npu, which drivers call for a reference result or an input.

Each gives tensors of the real one's shapes and types. Their values are not computed, so they are
tainted zeros. The parameters have the real names, as callers may pass them by keyword.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from pytest_triton_sim.standin import operators, taint, witness
from pytest_triton_sim.standin.imports import Placeholder
from pytest_triton_sim.standin.storages import state_of

_ND_FORMAT = 2


class _UnknownShape(Exception):
    """These arguments select a form of the operator whose results are not known here."""


def _like(x: Any, shape: Sequence[int] | None = None, dtype: Any = None) -> Any:
    made = torch.zeros(tuple(x.shape if shape is None else shape), dtype=dtype or x.dtype)
    taint.mark(made, "native")
    return made


def _same(*args: Any, **kwargs: Any) -> Any:
    return _like(next(operators.tensors_in((*args, *kwargs.values()))))


def _statistic(x: Any, gamma: Any) -> Any:
    return _like(x, (*x.shape[: x.dim() - gamma.dim()], *(1,) * gamma.dim()), torch.float32)


def _halved(input: Any, dim: int = -1, **_: Any) -> Any:
    shape = list(input.shape)
    shape[dim] //= 2
    return _like(input, shape)


def _rms_norm(self: Any, gamma: Any, *_: Any, **__: Any) -> Any:
    return _like(self), _statistic(self, gamma)


def _add_rms_norm(x1: Any, x2: Any, gamma: Any, *_: Any, **__: Any) -> Any:
    return _like(x1), _statistic(x1, gamma), _like(x1)


def _add_layer_norm(x1: Any, x2: Any, gamma: Any, *_: Any, **__: Any) -> Any:
    return _like(x1), _statistic(x1, gamma), _statistic(x1, gamma), _like(x1)


def _geglu(self: Any, dim: int = -1, *_: Any, **__: Any) -> Any:
    return _halved(self, dim), _halved(self, dim)


def _rotate_both(query: Any, key: Any, *_: Any, **__: Any) -> Any:
    return _like(query), _like(key)


def _mrope(positions: Any, query: Any, key: Any, *_: Any, **__: Any) -> Any:
    return _like(query), _like(key)


def _dynamic_quant(input: Any, dst_type: Any = None, quant_mode: str = "pertoken", **_: Any) -> Any:
    if dst_type not in (None, torch.int8) or quant_mode != "pertoken":
        raise _UnknownShape
    return _like(input, dtype=torch.int8), _like(input, input.shape[:-1], torch.float32)


def _quantize(self: Any, scales: Any, zero_points: Any, dtype: Any, *_: Any, **__: Any) -> Any:
    plain = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}
    if plain.get(dtype, dtype) not in plain.values():
        raise _UnknownShape
    return _like(self, dtype=plain.get(dtype, dtype))


def _quant_matmul(x1: Any, x2: Any, *_: Any, output_dtype: Any = None, **__: Any) -> Any:
    if x1.dtype != torch.int8 or x2.dtype != torch.int8:
        raise _UnknownShape
    batch = torch.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    return _like(x1, (*batch, x1.shape[-2], x2.shape[-1]), output_dtype or torch.int8)


def _grouped_matmul(
    x: Any, weight: Any, *, split_item: int = 0, group_type: Any = None, **more: Any
) -> Any:
    is_packed = any(each.dtype == torch.int32 for each in weight)
    if is_packed or group_type == 2 or (split_item < 2 and len(x) != len(weight)):
        raise _UnknownShape
    dtype = more.get("output_dtype")
    if split_item >= 2:
        return [_like(x[0], (sum(each.shape[0] for each in x), weight[0].shape[-1]), dtype)]
    return [_like(a, (*a.shape[:-1], b.shape[-1]), dtype) for a, b in zip(x, weight, strict=True)]


def _fusion_attention(
    query: Any, key: Any, value: Any, head_num: int, input_layout: str, *_: Any, **__: Any
) -> Any:
    sizes = dict(zip(input_layout, query.shape, strict=True))
    rows = (sizes["T"], head_num) if "T" in sizes else (sizes["B"], head_num, sizes["S"])
    width = query.shape[-1] * value.shape[-1] // key.shape[-1]
    sums = (_like(query, (*rows, 8), torch.float32) for _ in range(2))
    return _like(query, (*query.shape[:-1], width)), *sums, _like(query, (0,)), 0, 0, 0


def _gating_softmax(x: Any, finished: Any = None, k: int = 1) -> Any:
    return tuple(_like(x, (*x.shape[:-1], k), kind) for kind in (None, torch.int32, torch.int32))


def _gating(x: Any, k: int = 1, *_: Any, **__: Any) -> Any:
    chosen = (x.shape[0], k)
    return _like(x, chosen), _like(x, chosen, torch.int32), _like(x, dtype=torch.float32)


def _init_routing(x: Any, row_idx: Any, expert_idx: Any, active_num: int) -> Any:
    rows = min(x.shape[0], active_num) * row_idx.shape[1]
    return _like(x, (rows, x.shape[1])), *(_like(row_idx, (row_idx.numel(),)) for _ in range(2))


def _permute(tokens: Any, indices: Any, num_out_tokens: int | None = None, **_: Any) -> Any:
    rows = len(range(indices.numel())[: num_out_tokens or None])
    return _like(tokens, (rows, tokens.shape[1])), _like(tokens, (indices.numel(),), torch.int32)


def _unpermute(permuted_tokens: Any, sorted_indices: Any, probs: Any = None, **_: Any) -> Any:
    rows = sorted_indices.shape[0] // (1 if probs is None else probs.shape[1])
    return _like(permuted_tokens, (rows, permuted_tokens.shape[-1]))


_SHAPES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("fast_gelu", "npu_fast_gelu", "npu_gelu", "npu_silu", "npu_mish"), _same),
    **dict.fromkeys(("npu_rotary_mul", "npu_interleave_rope", "npu_layer_norm_eval"), _same),
    **dict.fromkeys(("npu_scaled_masked_softmax", "npu_top_k_top_p"), _same),
    **dict.fromkeys(("npu_swiglu", "npu_gelu_mul"), _halved),
    **dict.fromkeys(("npu_rms_norm", "npu_gemma_rms_norm"), _rms_norm),
    "npu_add_layer_norm": _add_layer_norm,
    "npu_add_rms_norm": _add_rms_norm,
    "npu_apply_rotary_pos_emb": _rotate_both,
    "npu_dynamic_quant": _dynamic_quant,
    "npu_fusion_attention": _fusion_attention,
    "npu_geglu": _geglu,
    "npu_grouped_matmul": _grouped_matmul,
    "npu_moe_gating_top_k": _gating,
    "npu_moe_gating_top_k_softmax": _gating_softmax,
    "npu_moe_init_routing": _init_routing,
    "npu_moe_token_permute": _permute,
    "npu_moe_token_unpermute": _unpermute,
    "npu_mrope": _mrope,
    "npu_quant_matmul": _quant_matmul,
    "npu_quantize": _quantize,
}
#: These change only how a tensor is stored, so its values stay true.
_EXACT: dict[str, Callable[..., Any]] = {
    "get_npu_format": lambda tensor: _ND_FORMAT,
    "npu_dtype_cast": lambda self, dtype: self.to(dtype),
    "npu_format_cast": lambda self, *args, **kwargs: self.clone(),
    "npu_format_cast_": lambda self, *args, **kwargs: self,
}


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Ties a result to the inputs, so that a reference's backward pass runs too."""

    @staticmethod
    def forward(context: Any, name: str, result: Any, *inputs: Any) -> Any:
        context.operator = name
        context.save_for_backward(*inputs)
        return _like(result)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        with witness.away():
            gradients = list(map(_like, context.saved_tensors))
        witness.tell_native(f"the gradient of {context.operator}", gradient, gradients)
        return None, None, *gradients


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    full_name, given = f"torch_npu.{name}", (*args, *kwargs.values())
    taint.step.native_operators[full_name] = None
    learning = [each for each in operators.tensors_in(given) if each.requires_grad]

    def tied(result: Any) -> Any:
        is_tied = learning and result.is_floating_point()
        return _NoGradient.apply(full_name, result, *learning) if is_tied else result

    with witness.away():
        try:
            results = _SHAPES[name](*args, **kwargs)
        except (_UnknownShape, TypeError):  # It takes more than is known here.
            return Placeholder(f"this form of {full_name}")()
        results = operators.replaced(results, torch.Tensor, tied)
    for result in operators.tensors_in([results]):
        state_of(result).is_on_device = True
    witness.tell_native(full_name, given, results)
    return results


def by_name() -> dict[str, Callable[..., Any]]:
    found = {name: functools.partial(_call, name) for name in _SHAPES}
    for operator in found.values():
        vars(operator)["default"] = operator  # As in `torch.ops.npu.NAME.default`.
    return found | _EXACT
