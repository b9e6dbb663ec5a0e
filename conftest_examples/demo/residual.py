"""Adds a residual to scaled rows and applies a ReLU: first in two kernels, then as advised."""

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def add_by_row(X, Scale, Residual, Out, rows, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    scale = tl.load(Scale + columns)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        at = row * WIDTH + columns
        tl.store(Out + at, tl.load(X + at) * scale + tl.load(Residual + at))


@triton.jit
def relu(X, Out, count, BLOCK: tl.constexpr):
    for first in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        at = first + tl.arange(0, BLOCK)
        tl.store(Out + at, tl.maximum(tl.load(X + at), 0.0, tl.PropagateNan.ALL))


def add_relu(x, scale, residual):
    scratch, out = torch.empty_like(x), torch.empty_like(x)
    add_by_row[(48,)](x, scale, residual, scratch, *x.shape)
    relu[(48,)](scratch, out, x.numel(), 4096)
    return out


@triton.jit
def both_fixed(X, Scale, Residual, Out, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    columns = tl.arange(0, WIDTH)[None, :]
    scale = tl.load(Scale + columns)
    for first in range(tl.program_id(0) * ROWS, rows, tl.num_programs(0) * ROWS):
        at = (first + tl.arange(0, ROWS))[:, None] * WIDTH + columns
        total = tl.load(X + at) * scale + tl.load(Residual + at)
        tl.store(Out + at, tl.maximum(total, 0.0, tl.PropagateNan.ALL))


def add_relu_fixed(x, scale, residual):
    out = torch.empty_like(x)
    both_fixed[(48,)](x, scale, residual, out, *x.shape, 16)
    return out
