"""RMS norm with a slow load and a small tile. docs/loop.md takes it to the chip's limit."""

import torch
import triton
import triton.language as tl

SETTINGS = {"ROWS": 1}


@triton.jit
def _rms_norm(X, Weight, Y, m, N, COLUMNS: tl.constexpr, ROWS: tl.constexpr):
    columns = tl.arange(0, COLUMNS)
    for start in range(tl.program_id(0) * ROWS, m, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)
        at, inside = rows[:, None] * COLUMNS + columns, rows[:, None] < m
        x = tl.load(X + at, mask=inside)
        weight = tl.load(Weight + at % N)
        scale = tl.rsqrt(tl.sum(x * x, axis=1) / COLUMNS + 1e-6)
        tl.store(Y + at, x * scale[:, None] * weight, mask=inside)


def rms_norm(x, weight):
    y = torch.empty_like(x)
    _rms_norm[(48,)](x, weight, y, *x.shape, x.shape[1], **SETTINGS)
    return y
