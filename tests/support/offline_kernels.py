"""Kernels for the offline back end's tests. A trailing comment marks a line that a test names."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    a = tl.load(x + offsets, mask=mask)
    b = tl.load(y + offsets, mask=mask)
    tl.store(out + offsets, a + b, mask=mask)  # add


@triton.jit
def add_in_a_loop(x, y, out, n, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        offsets = start + tl.arange(0, BLOCK)
        mask = offsets < n
        a = tl.load(x + offsets, mask=mask, other=0)
        b = tl.load(y + offsets, mask=mask, other=0)
        tl.store(out + offsets, a + b, mask=mask)


@triton.jit
def multiply(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(x + offsets, mask=offsets < n)
    b = tl.load(y + offsets, mask=offsets < n)
    product = a * b  # multiply
    tl.store(out + offsets, product, mask=offsets < n)


@triton.jit
def times(a, b):
    return a * b  # times


@triton.jit
def multiply_by_call(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(x + offsets, mask=offsets < n)
    b = tl.load(y + offsets, mask=offsets < n)
    tl.store(out + offsets, times(a, b), mask=offsets < n)


@triton.jit
def gather(x, index, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    where = tl.load(index + offsets, mask=offsets < n, other=0)
    values = tl.load(x + where)  # gather
    tl.store(out + offsets, values, mask=offsets < n)


@triton.jit
def look_up(table, where):
    return tl.load(table + where)  # look_up


@triton.jit
def gather_by_call(x, index, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    where = tl.load(index + offsets, mask=offsets < n, other=0)
    tl.store(out + offsets, look_up(x, where), mask=offsets < n)


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        inner = start + tl.arange(0, BK)
        left_mask = (rows[:, None] < M) & (inner[None, :] < K)
        right_mask = (inner[:, None] < K) & (columns[None, :] < N)
        left = tl.load(a + rows[:, None] * K + inner[None, :], mask=left_mask, other=0.0)
        right = tl.load(b + inner[:, None] * N + columns[None, :], mask=right_mask, other=0.0)
        total = tl.dot(left, right, total)  # matmul
    mask = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(c.dtype.element_ty), mask=mask)


@triton.jit
def matrix_power(a, out, steps, TILE: tl.constexpr):
    square = tl.arange(0, TILE)[:, None] * TILE + tl.arange(0, TILE)[None, :]
    tile = tl.load(a + square)
    total = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(steps):
        total = tl.dot(tile, tile, total)  # matrix_power
    tl.store(out + square, total)


@triton.jit
def attention(q, k, v, out, n, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    dims = tl.arange(0, D)
    query = tl.load(q + rows[:, None] * D + dims[None, :])
    peak = tl.full((BM,), float("-inf"), tl.float32)
    norm = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, n, BN):
        keys = (start + tl.arange(0, BN))[:, None] * D + dims[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + keys)))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        norm = norm * decay + tl.sum(weights, 1)
        total = total * decay[:, None] + tl.dot(weights.to(query.dtype), tl.load(v + keys))
        peak = new_peak
    tl.store(out + rows[:, None] * D + dims[None, :], (total / norm[:, None]).to(query.dtype))


@triton.jit
def softmax(x, out, rows, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        values = tl.load(x + row * n + columns, mask=columns < n, other=float("-inf"))
        values = values.to(tl.float32)
        weights = tl.exp(values - tl.max(values, 0))  # softmax
        tl.store(out + row * n + columns, weights / tl.sum(weights, 0), mask=columns < n)


@triton.jit
def layer_norm(x, weight, out, means, n, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + row * n + columns, mask=columns < n, other=0.0).to(tl.float32)
    mean = tl.sum(values, 0) / n
    centred = tl.where(columns < n, values - mean, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, 0) / n + eps)
    tl.store(means + row, mean)
    scaled = centred * scale * tl.load(weight + columns, mask=columns < n)
    tl.store(out + row * n + columns, scaled, mask=columns < n)


@triton.jit
def copy_ragged(x, lengths, out, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    length = tl.load(lengths + row)
    for start in range(0, length, BLOCK):  # copy_ragged
        offsets = row * stride + start + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def copy_spans(x, starts, out, rows, BLOCK: tl.constexpr):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):  # copy_spans
        for step in range(tl.load(starts + row), tl.load(starts + row + 1)):
            offsets = step * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def copy_until(x, lengths, out, most, BLOCK: tl.constexpr):
    length = tl.load(lengths + tl.program_id(0))
    for step in range(most):
        if step < length:
            offsets = step * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def copy_summed(x, parts, out, BLOCK: tl.constexpr):
    for step in range(tl.sum(tl.load(parts + tl.program_id(0) * 8 + tl.arange(0, 8)), 0)):
        offsets = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def copy_longest(x, lengths, out, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    longest = tl.max(tl.load(lengths + tl.arange(0, ROWS)) * 2 + 1, 0)
    for step in range(longest):
        offsets = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def iterate(x, out, steps, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + offsets)
    for _ in range(steps):
        value = value * value + 0.25  # iterate
    tl.store(out + offsets, value)


@triton.jit
def masked_gather(x, index, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    where = tl.load(index + offsets, mask=offsets < n, other=0)
    values = tl.load(x + where, mask=offsets < n, other=0.0)  # masked_gather
    tl.store(out + offsets, values, mask=offsets < n)


@triton.jit
def copy_if_chosen(x, chosen, out, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    if tl.load(chosen + row) == 0:  # copy_if_chosen
        return
    offsets = row * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def copy_counted(x, lengths, out, limit, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    over = tl.where(tl.load(lengths + tl.arange(0, ROWS)) > limit, 1, 0)
    for step in range(tl.sum(over, 0)):
        offsets = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def copy_while_halving(x, out, start, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    while start > 1.0:
        tl.store(out + offsets, tl.load(x + offsets) + start)
        start = start * 0.5


@triton.jit
def copy_as_stored(x, scratch, out, steps, FROM_DATA: tl.constexpr, BLOCK: tl.constexpr):
    if FROM_DATA:
        steps = tl.sum(tl.load(x + tl.arange(0, BLOCK)), 0).to(tl.int32)
    tl.store(scratch, steps)
    for step in range(tl.load(scratch + tl.program_id(0))):  # copy_as_stored
        offsets = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def copy_triangle(x, out, BLOCK: tl.constexpr):
    for step in range(tl.program_id(0)):
        offsets = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets))


@triton.jit(do_not_specialize=["kept"])
def specialized(x, absent, one, kept, wide: tl.int64, out, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    if absent is None:
        for _ in range(one + kept + wide):
            tl.store(out + offsets, tl.load(x + offsets))
            offsets += BLOCK


@triton.jit(options={"multibuffer": False})
def copy_with_one_buffer(x, out, steps, BLOCK: tl.constexpr):
    for step in range(steps):
        offsets = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def in_assembly(x, out, BLOCK: tl.constexpr):
    values = tl.load(x + tl.arange(0, BLOCK))
    result = tl.inline_asm_elementwise("", "=l,l", [values], tl.int64, True, 1)  # in_assembly
    tl.store(out + tl.arange(0, BLOCK), result)


@triton.jit
def mismatched(a):
    return a + tl.arange(0, 3 * a.shape[0])  # mismatched


@triton.jit
def calls_mismatched(x, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK < 1024, "the block is too large")  # static_assert
    tl.store(x + tl.arange(0, BLOCK), mismatched(tl.load(x + tl.arange(0, BLOCK))))


@triton.jit
def crashes_the_adapter(x, BLOCK: tl.constexpr):
    square = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    values = tl.load(x + square)
    tl.store(x + square, tl.inline_asm_elementwise("", "=l,l", [values], tl.int64, True, 1))


@triton.jit
def matmul_then_relu(a, b, c, M, K, TILE: tl.constexpr):
    lanes = tl.arange(0, TILE)
    for first in range(tl.program_id(0) * TILE, M, tl.num_programs(0) * TILE):
        total = tl.zeros((TILE, TILE), tl.float32)
        for start in range(0, K, TILE):
            left = tl.load(a + (first + lanes)[:, None] * K + (start + lanes)[None, :])
            right = tl.load(b + (start + lanes)[:, None] * TILE + lanes[None, :])
            total = tl.dot(left, right, total)
        tl.store(c + (first + lanes)[:, None] * TILE + lanes[None, :], tl.maximum(total, 0.0) * 2)


@triton.jit
def scatter(x, index, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    where = tl.load(index + offsets, mask=offsets < n, other=0)
    tl.store(out + where, tl.load(x + offsets), mask=offsets < n)  # scatter


@triton.jit
def copy_by_pointer(x, out, steps, stride, BLOCK: tl.constexpr):
    source, target, left = x + tl.arange(0, BLOCK), out + tl.arange(0, BLOCK), steps * BLOCK - 5
    for _ in range(steps):
        mask = tl.arange(0, BLOCK) < left
        tl.store(target, tl.load(source, mask=mask), mask=mask)
        source += stride
        target += stride
        left -= BLOCK


@triton.jit
def unrolled_sum(x, out, STEPS: tl.constexpr):
    total = tl.zeros([256], tl.float32)
    for step in tl.static_range(STEPS):
        total += tl.exp(tl.load(x + step * 256 + tl.arange(0, 256)))
    tl.store(out + tl.arange(0, 256), total)
