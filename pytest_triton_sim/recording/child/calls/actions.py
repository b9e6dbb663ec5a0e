"""Describes a launch, or a call of one of torch's operators, as an `Action`.

Its storages are known by their identities. A call numbers them later.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.model import Action, ActionKind, Use
from pytest_triton_sim.recording.child.origins import place_of
from pytest_triton_sim.standin import operators, storages

#: torch's operators by kind, apart from those that it tags as pointwise. An operator is listed
#: without the `_` of its in-place form.
_KINDS: dict[ActionKind, str] = {
    "copy": """
        clone copy _to_copy cat stack repeat flip roll constant_pad_nd reflection_pad1d
        reflection_pad2d replication_pad1d replication_pad2d slice_backward select_backward
        slice_scatter select_scatter diagonal_backward as_strided_scatter""",
    "fill": """
        zeros zeros_like new_zeros zero ones ones_like new_ones full full_like new_full fill
        arange linspace eye scalar_tensor""",
    "random": "rand rand_like randn randn_like randint randint_like normal uniform bernoulli",
    "arithmetic": """
        masked_fill where tril triu floor_divide rsub gelu gelu_backward silu silu_backward mish
        hardswish hardsigmoid hardtanh elu celu softplus leaky_relu log_sigmoid_forward
        log_sigmoid_backward softplus_backward leaky_relu_backward threshold threshold_backward
        _prelu_kernel glu native_dropout_backward _native_batch_norm_legit_no_training""",
    "reduction": """
        sum nansum mean prod amax amin aminmax max min argmax argmin any all count_nonzero var std
        var_mean std_mean linalg_vector_norm norm logsumexp dot mv mse_loss smooth_l1_loss
        huber_loss binary_cross_entropy binary_cross_entropy_with_logits avg_pool2d avg_pool3d
        max_pool2d_with_indices max_pool3d_with_indices _adaptive_avg_pool2d
        _adaptive_avg_pool3d""",
    "normalization": """
        _softmax _safe_softmax _log_softmax _softmax_backward_data _log_softmax_backward_data
        native_layer_norm native_layer_norm_backward native_group_norm native_group_norm_backward
        native_batch_norm native_batch_norm_backward _native_batch_norm_legit _fused_rms_norm""",
    "gather": """
        index index_select gather embedding take nll_loss_forward upsample_nearest2d
        upsample_bilinear2d""",
    "product": """
        mm addmm bmm baddbmm _int_mm _scaled_mm convolution convolution_backward
        _scaled_dot_product_flash_attention_for_cpu""",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
#: These write some of their first argument by indices. They are priced as gathers are.
_SCATTERS = ("index_put", "_index_put_impl", "index_add", "index_copy", "scatter", "scatter_add")
_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
#: What users call the operators whose own names say little.
_PLAIN_NAMES = {_ATTENTION: "attention", "_to_copy": "copy", "clone": "copy"}


def of_launch(call: Call, recorded: int | None) -> Action:
    does = effects(call.jit)
    uses = [
        _use(tensor, name in does.reads, name in does.writes, name)
        for name, tensor in tensors_of(call)
    ]
    return Action("launch", place_of(call.jit), tuple(uses), recorded=recorded)


def tensors_of(call: Call) -> Iterator[tuple[str, Any]]:
    """Yields a launch's tensors, each with its parameter. A tuple may hold several."""
    for name, argument in call.arguments.items():
        tensors = [call.tensors[name]] if name in call.tensors else storages.tensors_in(argument)
        yield from ((name, tensor) for tensor in tensors)


def of_torch(operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Action:
    traits, name = operators.traits(operator), _base_name(operator)
    given = list(dense_tensors((*args, *kwargs.values())))
    arguments: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
    updated = list(dense_tensors(map(arguments.get, traits.written)))
    made = [each for each in dense_tensors([result]) if not _is_among(each, given)]
    kind = _kind(operator)
    if not traits.reads_values:
        given = []
    elif kind in ("fill", "random") or name == "copy" or "out" in kwargs:
        given = [each for each in given if not _is_among(each, updated)]
    reads = [_use(tensor, reads=True, writes=False) for tensor in given]
    writes = [_use(tensor, reads=False, writes=True) for tensor in (*updated, *made)]
    if kind == "copy" and len(given) == len(writes) == 1:
        kind = _kind_of_copy(given[0], [*updated, *made][0])
    elif kind == "gather" and reads and writes:
        reads, writes = _by_indices(reads, writes, is_in_place=bool(updated))
    macs = _multiply_adds(name, args, result) if kind == "product" else 0
    shown = "cast" if kind == "cast" else _PLAIN_NAMES.get(name, name.removeprefix("native_"))
    return Action(kind, shown.lstrip("_"), (*reads, *writes), macs)


def of_native(name: str, given: Iterable[Any], made: Iterable[Any]) -> Action:
    """The action of an operator that only an NPU has, or of a copy to or from the host."""
    reads = [_use(tensor, reads=True, writes=False) for tensor in dense_tensors(given)]
    writes = [_use(tensor, reads=False, writes=True) for tensor in dense_tensors(made)]
    return Action("transfer" if name == "transfer" else "unknown", name, (*reads, *writes))


def dense_tensors(values: Iterable[Any]) -> Iterator[Any]:
    """The tensors among some arguments or results, on any device, that have their own elements."""
    for value in values:
        if isinstance(value, list | tuple):
            yield from dense_tensors(value)
        elif operators.is_dense(value) and not value.is_meta:
            yield value


@functools.cache
def _base_name(operator: Any) -> str:
    name = operators.traits(operator).name
    return name.removesuffix("_") if name else str(operator.name()).replace("::", ".")


@functools.cache
def _kind(operator: Any) -> ActionKind:
    name = _base_name(operator)
    if name in _SCATTERS:
        return "gather"
    # `max` of two tensors is pointwise, and torch tags `clone` so too.
    if torch.Tag.pointwise in operator.tags and _KIND_OF.get(name) != "copy":
        return "arithmetic"
    if name not in _KIND_OF and (twin := _out_of_place(operator)):
        return _kind(twin)
    return _KIND_OF.get(name, "unknown")


def _out_of_place(operator: Any) -> Any:
    """The form of an in-place operator that returns a new tensor. Only that may have its tags."""
    if not operators.traits(operator).name.endswith("_"):
        return None
    packet = getattr(torch.ops.aten, _base_name(operator), None)
    return getattr(packet, operator._overloadname, None)


def _kind_of_copy(source: Any, target: Any) -> ActionKind:
    if source.device.type != target.device.type:
        return "transfer"
    if source.dtype != target.dtype:
        return "cast"
    axis = _innermost_axis(source)
    if source.shape == target.shape and axis is not None:
        has_gaps = source.stride(axis) > 1 or target.stride(axis) > 1
        if has_gaps or axis != _innermost_axis(target):
            return "transpose"
    return "copy"


def _innermost_axis(tensor: Any) -> int | None:
    """The axis along which a tensor's elements lie nearest to each other."""
    strides = tensor.stride()
    moving = [axis for axis, size in enumerate(tensor.shape) if size > 1 and strides[axis]]
    return min(moving, key=strides.__getitem__, default=None)


def _by_indices(
    reads: list[Use], writes: list[Use], is_in_place: bool
) -> tuple[list[Use], list[Use]]:
    """Cuts the uses of the first argument down to the elements that indices can pick."""
    table, *others = reads
    picked = max((each.elements for each in (others if is_in_place else writes)), default=0)
    size = min(table.size, picked * table.itemsize)
    if is_in_place:
        writes = [each._replace(size=size) for each in writes]
    return [table._replace(size=size), *others], writes


def _multiply_adds(name: str, args: Any, result: Any) -> int:
    if name == "convolution":
        source, weight, is_transposed = args[0], args[1], args[6]
        return int((source if is_transposed else result).numel() * math.prod(weight.shape[1:]))
    if name == "convolution_backward":
        gradient, source, weight = args[:3]
        is_transposed, wanted = args[7], args[10]
        each = (source if is_transposed else gradient).numel() * math.prod(weight.shape[1:])
        return int(each * sum(wanted[:2]))
    if name == _ATTENTION:
        query, key, value = args[:3]
        whole = math.prod(query.shape[:-1]) * key.shape[-2] * (key.shape[-1] + value.shape[-1])
        is_causal = any(args[4:5])
        return int(whole // 2 if is_causal else whole)
    left, right = args[1:3] if name in ("addmm", "baddbmm") else args[:2]
    return int(left.numel() * right.shape[-1])


def _is_among(tensor: Any, tensors: Iterable[Any]) -> bool:
    return any(tensor is each for each in tensors)


def _use(tensor: Any, reads: bool, writes: bool, parameter: str = "") -> Use:
    shape, itemsize = tuple(tensor.shape), tensor.element_size()
    axes = list(zip(shape, tensor.stride(), strict=True))
    start = tensor.storage_offset() * itemsize
    extent = itemsize * (1 + sum((size - 1) * stride for size, stride in axes))
    size = min(extent, itemsize * math.prod(size for size, stride in axes if stride))
    if 0 in shape:
        extent = size = 0
    dtype = str(tensor.dtype).removeprefix("torch.")
    identity = storages.state_of(tensor).identity
    return Use(
        identity, shape, dtype, itemsize, start, start + extent, size, reads, writes, parameter
    )
