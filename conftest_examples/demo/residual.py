"""Scales each row and adds a residual: first a row at a time, then as the diagnosis advises."""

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
def add_by_tile(X, Scale, Residual, Out, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    columns = tl.arange(0, WIDTH)[None, :]
    scale = tl.load(Scale + columns)
    for first in range(tl.program_id(0) * ROWS, rows, tl.num_programs(0) * ROWS):
        at = (first + tl.arange(0, ROWS))[:, None] * WIDTH + columns
        tl.store(Out + at, tl.load(X + at) * scale + tl.load(Residual + at))


def add(x, scale, residual, rows_at_a_time=1):
    out, (rows, width) = torch.empty_like(x), x.shape
    if rows_at_a_time == 1:
        add_by_row[(48,)](x, scale, residual, out, rows, width)
    else:
        assert rows % rows_at_a_time == 0
        add_by_tile[(48,)](x, scale, residual, out, rows, width, rows_at_a_time)
    return out
