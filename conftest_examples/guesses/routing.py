"""Two kernels. The results of the first decide the grid of the second."""

import torch
import triton
import triton.language as tl


@triton.jit
def _score(X, Scores, WIDTH: tl.constexpr):
    row = tl.program_id(0)
    tl.store(Scores + row, tl.sum(tl.load(X + row * WIDTH + tl.arange(0, WIDTH))))


@triton.jit
def _double(X, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(X + at, tl.load(X + at) * 2)


def double_chosen_rows(x):
    height, width = x.shape
    scores = torch.zeros(height, device=x.device)
    _score[(height,)](x, scores, width)
    chosen = x[scores >= 0]
    _double[(len(chosen),)](chosen, width)
    return chosen
