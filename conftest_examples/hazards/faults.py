"""Four kernels that compile, each with a fault that a device would hit."""

import triton
import triton.language as tl


@triton.jit
def double(X, Y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + at, tl.load(X + at, mask=at < n) * 2)


@triton.jit
def clear_rows(Y, rows, WIDTH: tl.constexpr):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        first = (row * WIDTH).to(tl.int64)
        tl.store(Y + first + tl.arange(0, WIDTH), 0.0)


@triton.jit
def add_rows(X, Index, Y, WIDTH: tl.constexpr):
    row = tl.load(X + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
    target = Y + tl.load(Index + tl.program_id(0)) * WIDTH + tl.arange(0, WIDTH)
    tl.store(target, tl.load(target) + row)


@triton.jit
def sum_rows(X, Total, WIDTH: tl.constexpr):
    row = tl.load(X + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
    tl.atomic_add(Total + tl.arange(0, WIDTH), row)
