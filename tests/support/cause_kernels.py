"""Kernels with one known fault each, and their cures. `docs/rules.md` shows most of the `PAIRS`."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(X, Y, n, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, BLOCK * tl.num_programs(0)):
        at = start + tl.arange(0, BLOCK)
        tl.store(Y + at, tl.load(X + at) * 2)


@triton.jit
def double_one_tile(X, Y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + at, tl.load(X + at) * 2)


@triton.jit
def double_rest_in_last(X, Y, n, BLOCK: tl.constexpr):
    program = tl.program_id(0)
    end = tl.where(program == 47, n, (program + 1) * BLOCK)
    for start in range(program * BLOCK, end, BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(Y + at, tl.load(X + at) * 2)


@triton.jit
def silu_heads(X, Y, tokens, HEADS: tl.constexpr, TILE: tl.constexpr):
    head = tl.arange(0, TILE)[:, None]
    at = head * 128 + tl.arange(0, 128)[None, :]
    for token in range(tl.program_id(0), tokens, 48):
        x = tl.load(X + token * HEADS * 128 + at, mask=head < HEADS, other=0.0)
        tl.store(Y + token * HEADS * 128 + at, x * tl.sigmoid(x), mask=head < HEADS)


@triton.jit
def norm_by_row(X, Gate, Y, rows, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        x = tl.load(X + row * WIDTH + columns).to(tl.float32)
        z = tl.load(Gate + row * WIDTH + columns).to(tl.float32)
        scale = tl.rsqrt(tl.sum(x * x) / WIDTH + 1e-6)
        tl.store(Y + row * WIDTH + columns, (x * scale * z * tl.sigmoid(z)).to(tl.float16))


@triton.jit
def norm_by_tile(X, Gate, Y, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    for first in range(tl.program_id(0) * ROWS, rows, tl.num_programs(0) * ROWS):
        at = (first + tl.arange(0, ROWS))[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
        x, z = tl.load(X + at).to(tl.float32), tl.load(Gate + at).to(tl.float32)
        scale = tl.rsqrt(tl.sum(x * x, 1) / WIDTH + 1e-6)
        tl.store(Y + at, (x * scale[:, None] * z * tl.sigmoid(z)).to(tl.float16))


@triton.jit
def matmul(A, B, C, N: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, N, BK):
        k = start + tl.arange(0, BK)
        a, b = tl.load(A + m[:, None] * N + k[None, :]), tl.load(B + k[:, None] * N + n[None, :])
        total = tl.dot(a, b, total)
    tl.store(C + m[:, None] * N + n[None, :], total.to(C.dtype.element_ty))


@triton.jit
def scatter(X, Index, Y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + tl.load(Index + at), tl.load(X + at))


@triton.jit
def sum_columns(X, Y, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    for left in range(tl.program_id(0) * COLUMNS, WIDTH, tl.num_programs(0) * COLUMNS):
        columns, total = left + tl.arange(0, COLUMNS), tl.zeros((ROWS, COLUMNS), tl.float32)
        for first in range(0, rows, ROWS):
            total += tl.load(X + (first + tl.arange(0, ROWS))[:, None] * WIDTH + columns[None, :])
        tl.store(Y + columns, tl.sum(total, 0))


@triton.jit
def moments(X, Y, rows, WIDTH: tl.constexpr, BLOCK: tl.constexpr, PASSES: tl.constexpr):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        total, squares = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
        for start in range(0, WIDTH, BLOCK):
            x = tl.load(X + row * WIDTH + start + tl.arange(0, BLOCK))
            total += x
            if PASSES == 1:
                squares += x * x
        if PASSES == 2:
            for start in range(0, WIDTH, BLOCK):
                again = tl.load(X + row * WIDTH + start + tl.arange(0, BLOCK))
                squares += again * again
        tl.store(Y + row, tl.sum(squares) - tl.sum(total))


@triton.jit
def add_bias(X, Bias, Y, WIDTH: tl.constexpr, CLAMPS: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    at = tl.program_id(0) * WIDTH + columns
    bias = tl.load(Bias + (tl.minimum(columns, WIDTH - 2) if CLAMPS else columns))
    tl.store(Y + at, tl.load(X + at) + bias)


@triton.jit
def clip_often(X, Y, n, BLOCK: tl.constexpr, NAN: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, BLOCK * 48):
        x = tl.load(X + start + tl.arange(0, BLOCK))
        for _ in tl.static_range(3):
            x = tl.maximum(x * x - 1, 0.0, propagate_nan=NAN)
        tl.store(Y + start + tl.arange(0, BLOCK), x)


@triton.jit
def decay(X, Y, steps, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * 4096, tl.program_id(0) * 4096 + 4096, BLOCK):
        x = tl.load(X + start + tl.arange(0, BLOCK))
        for _ in range(steps):
            x = x * 0.5 + 1
        tl.store(Y + start + tl.arange(0, BLOCK), x)


@triton.jit
def score(Q, K, Scale, Out, jobs, SCALES_FIRST: tl.constexpr):
    n, d = tl.arange(0, 128), tl.arange(0, 128)
    q = tl.load(Q + tl.arange(0, 64)[:, None] * 128 + d[None, :])
    for job in range(tl.program_id(0), jobs, tl.num_programs(0)):
        keys = tl.load(K + (job * 128 + n[:, None]) * 128 + d[None, :])
        scale = tl.load(Scale + job * 128 + n)
        if SCALES_FIRST:
            keys = keys * scale[:, None]
            hits = tl.dot(q.to(keys.dtype), tl.trans(keys))
        else:
            hits = tl.dot(q, tl.trans(keys)) * scale[None, :]
        tl.store(Out + job * 128 + n, tl.sum(hits, 0))


@triton.jit
def running_mean(X, Y, steps, width, BLOCK: tl.constexpr):
    at, mean = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.zeros((BLOCK,), tl.float32)
    for step in range(steps):
        mean = 0.9 * mean + 0.1 * tl.load(X + step * width + at)
        tl.store(Y + step * width + at, mean)


@triton.jit
def gather_rows(X, Index, Y, rows, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row, column = tl.arange(0, ROWS), tl.arange(0, BLOCK)[None, :]
    inside = (row[:, None] < rows) & (column < width)
    source = tl.load(Index + row, mask=row < rows, other=0)[:, None]
    x = tl.load(X + source * width + column, mask=inside)
    tl.store(Y + row[:, None] * width + column, x, mask=inside)


@triton.jit
def shifted_blocks(X, Y, rows, SHIFT: tl.constexpr, CHECKS: tl.constexpr):
    top = tl.program_id(0) * 32
    source = tl.make_block_ptr(X, (rows, 64), (64, 1), (top + SHIFT, 0), (32, 64), (1, 0))
    target = tl.make_block_ptr(Y, (rows, 64), (64, 1), (top, 0), (32, 64), (1, 0))
    x = tl.load(source, boundary_check=(0,)) if CHECKS else tl.load(source)
    tl.store(target, x, boundary_check=(0,))


@triton.jit
def add_atomically(X, Y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(Y + at, tl.load(X + at))


@triton.jit
def every_nth(X, Y, stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + at * stride)
    tl.store(Y + at, x)


@triton.jit
def copy_pages(X, Table, Flags, Y, pages):
    for page in range(pages):
        if tl.load(Flags + page) > 0:
            x = tl.load(X + tl.load(Table + page) * 64 + tl.arange(0, 64))
            tl.store(Y + page * 64 + tl.arange(0, 64), x)


@triton.jit
def differences(Ends, Lengths, n, BLOCK: tl.constexpr, GUARDED: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    before = tl.load(Ends + at - 1, mask=(at < n) & (at > 0) if GUARDED else at < n, other=0)
    tl.store(Lengths + at, tl.load(Ends + at, mask=at < n) - before, mask=at < n)


@triton.jit
def weigh(X, W, Steps, Y, N: tl.constexpr, BLOCK: tl.constexpr, USE: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + at)
    place = at % N
    if USE == "as values":
        x += tl.load(Steps + at).to(tl.float32)
    if USE == "as indices":
        place = tl.load(Steps + at)
    tl.store(Y + at, x * tl.load(W + place))


@triton.jit
def norm_by_block(X, Y, BLOCK: tl.constexpr):
    for block in range(tl.program_id(0) * 64, tl.program_id(0) * 64 + 64):
        at = block * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(X + at)
        tl.store(Y + at, x * 3 / tl.max(x))


@triton.jit
def sum_rows(X, Y, width, BLOCK: tl.constexpr):
    total = 0.0
    for start in range(0, width, BLOCK):
        total += tl.sum(tl.load(X + tl.program_id(0) * width + start + tl.arange(0, BLOCK)))
    tl.store(Y + tl.program_id(0), total)


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype)


def doubled(programs, block, kernel=double, n=48 * 8192 * 16):
    return kernel, (programs,), empty(n), empty(n), n, block


def tiled(programs, block):
    return double_one_tile, (programs,), empty(programs * block), empty(programs * block), block


def multiplied(bm, bn, bk, n=2048, dtype=torch.float16):
    return matmul, (n // bm, n // bn), *(empty(n, n, dtype=dtype) for _ in "ABC"), n, bm, bn, bk


def normed(kernel, *rows):
    return (
        kernel,
        (48,),
        *(empty(3072, 1024, dtype=torch.float16) for _ in "XZY"),
        3072,
        1024,
        *rows,
    )


def permuted():
    order = torch.randperm(49152, generator=torch.Generator().manual_seed(0)).int()
    return scatter, (48,), empty(49152), order, empty(49152), 1024


def scored(scales_first, jobs=24 * 64):
    q, k = (empty(rows, 128, dtype=torch.bfloat16) for rows in (64, jobs * 128))
    return score, (24,), q, k, empty(jobs * 128), empty(jobs * 128), jobs, scales_first


def pair(launch, before, after):
    return lambda: launch(before), lambda: launch(after)


#: By rule and by what tells it from others of that rule: a launch with the fault, and one without.
PAIRS = {
    "idle-cores": pair(lambda programs: doubled(programs, 8192), 1, 48),
    "imbalance": pair(lambda kernel: doubled(48, 8192, kernel), double_rest_in_last, double),
    "program-overhead": (lambda: tiled(6144, 1024), lambda: doubled(48, 1024)),
    "small-transfers": pair(lambda block: doubled(48, block), 64, 8192),
    "small-transfers rows": (lambda: normed(norm_by_row), lambda: normed(norm_by_tile, 4)),
    "small-transfers cube": pair(lambda side: multiplied(side, side, side), 16, 128),
    "scattered-access": pair(
        lambda tile: (
            sum_columns,
            (48,),
            empty(1024, 12288),
            empty(12288),
            1024,
            12288,
            *tile,
        ),
        (512, 16),
        (32, 256),
    ),
    "masked-work": pair(
        lambda tile: (silu_heads, (48,), empty(4096, 8, 128), empty(4096, 8, 128), 4096, 8, tile),
        64,
        8,
    ),
    "repeated-loads": pair(
        lambda passes: (moments, (48,), empty(192, 131072), empty(192), 192, 131072, 8192, passes),
        2,
        1,
    ),
    "scalar-lowering": pair(
        lambda clamps: (
            add_bias,
            (48,),
            empty(48, 1024),
            empty(1024),
            empty(48, 1024),
            1024,
            clamps,
        ),
        True,
        False,
    ),
    "vector-bound": pair(
        lambda nan: (*doubled(48, 8192, clip_often), nan), tl.PropagateNan.NONE, tl.PropagateNan.ALL
    ),
    "cube-waits-for-vector": pair(scored, True, False),
    "compute-bound": pair(
        lambda dtype: multiplied(128, 128, 128, 768, dtype), torch.float32, torch.float16
    ),
    "memory-bound": pair(lambda tile: multiplied(*tile), (128, 128, 128), (128, 256, 256)),
    "barrier-overhead": pair(
        lambda block: (decay, (48,), empty(48 * 4096), empty(48 * 4096), 200, block), 1024, 4096
    ),
}
