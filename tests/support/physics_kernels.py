"""Synthetic kernels that each lean on one part of the chip."""

import triton
import triton.language as tl

from pytest_triton_sim.launch import compat

compat.install()
import triton.language.extra.cann.extension as ext  # noqa: E402


@triton.jit
def copy(x, out, rounds, BLOCK: tl.constexpr):
    for i in range(rounds):
        at = (tl.program_id(0) * rounds + i) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at))


@triton.jit
def copy_with_many_arguments(x, out, a, b, c, d, rounds, BLOCK: tl.constexpr):
    copy(x, out, rounds, BLOCK)


@triton.jit
def sum_columns(x, out, rows, pitch, WIDTH: tl.constexpr):
    columns = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    total = tl.zeros((64, WIDTH), tl.float32)
    for row in range(0, rows, 64):
        total += tl.load(x + (row + tl.arange(0, 64))[:, None] * pitch + columns[None, :])
    tl.store(out + columns, tl.sum(total, 0))


@triton.jit
def evens_by_slice(old, new, out, HALF: tl.constexpr):
    at = tl.program_id(0) * 2 * HALF + tl.arange(0, 2 * HALF)
    evens = tl.load(new + tl.program_id(0) * HALF + tl.arange(0, HALF))
    tl.store(out + at, ext.insert_slice(tl.load(old + at), evens, [0], [HALF], [2]))


@triton.jit
def evens_by_weaving(old, new, out, HALF: tl.constexpr):
    at = tl.program_id(0) * 2 * HALF + tl.arange(0, 2 * HALF)
    evens = tl.load(new + tl.program_id(0) * HALF + tl.arange(0, HALF))
    odds = ext.extract_slice(tl.load(old + at), [1], [HALF], [2])
    tl.store(out + at, tl.interleave(evens, odds))


@triton.jit
def pack(x, out, H, W, down, across):
    r, c = tl.program_id(0) * 32, tl.program_id(1) * 128
    tile = tl.load(tl.make_block_ptr(x, (H, W), (down, across), (r, c), (32, 128), (1, 0)))
    tl.store(tl.make_block_ptr(out, (H, W), (W, 1), (r, c), (32, 128), (1, 0)), tile * 3.0 - 1.0)


@triton.jit
def pack_with_constant_pitch(x, out, H, W, DOWN: tl.constexpr, ACROSS: tl.constexpr):
    pack(x, out, H, W, DOWN, ACROSS)


@triton.jit
def scale_in_slices(x, factors, out, ROWS: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 256 + tl.arange(0, 256)[None, :]
    tile, by = tl.load(x + at), tl.load(factors + tl.arange(0, 32))
    for row in range(0, 32, ROWS):
        part = ext.extract_slice(tile, (row, 0), (ROWS, 256), (1, 1))
        part *= ext.extract_slice(by, [row], [ROWS], [1])[:, None]
        tile = ext.insert_slice(tile, part, (row, 0), (ROWS, 256), (1, 1))
    tl.store(out + at, tile)


@triton.jit
def accumulate(x, out, rounds, HOW: tl.constexpr, SPREAD: tl.constexpr):
    for i in range(rounds):
        at = (tl.program_id(0) * rounds + i) * 64 + tl.arange(0, 64)
        to = out + at if SPREAD else out + tl.arange(0, 64)
        if HOW == "add":
            tl.atomic_add(to, tl.load(x + at))
        elif HOW == "exchange":
            tl.store(x + at, tl.atomic_xchg(to, tl.load(x + at)))
        else:
            tl.store(to, tl.load(x + at))


@triton.jit
def along_axis(x, out, HOW: tl.constexpr, AXIS: tl.constexpr, R: tl.constexpr, C: tl.constexpr):
    at = tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :]
    tile = tl.load(x + at)
    if HOW == "sort":
        tl.store(out + at, ext.sort(tile, dim=AXIS))  # sort
    elif HOW == "cumsum":
        tl.store(out + at, tl.cumsum(tile, AXIS))  # cumsum
    elif HOW == "argmax":
        tl.store(out + tl.arange(0, R if AXIS else C), tl.argmax(tile, AXIS))  # argmax
    else:
        tl.store(out + tl.arange(0, R if AXIS else C), tl.sum(tile, AXIS))


@triton.jit
def running_minimum(x, out, n, BLOCK: tl.constexpr):
    least = tl.full((BLOCK,), float("inf"), tl.float32)
    for start in range(0, n, BLOCK):
        least = tl.minimum(least, tl.load(x + start + tl.arange(0, BLOCK)))
    tl.store(out, tl.min(least))


@triton.jit
def rows_by_float_division(x, out, step, H: tl.constexpr):
    for t in range(tl.program_id(0), 64, step):
        batch = (t.to(tl.float32) / H).to(tl.int32)
        at = batch * 512 + (t - batch * H) * 8
        lanes = tl.arange(0, 8)
        inside = lanes.to(tl.float32) < 7
        tl.store(out + at + lanes, tl.load(x + at + lanes, mask=inside, other=0.0), mask=inside)


@triton.jit
def add_transposed(x, y, out, TILE: tl.constexpr):
    rows, columns = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    total = tl.load(x + rows + columns * TILE) + tl.load(y + rows * TILE + columns)
    tl.store(out + rows * TILE + columns, total)
