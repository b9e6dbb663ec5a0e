import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def _lookup(Table, Index, offsets):
    return tl.load(Table + tl.load(Index + offsets))


@triton.jit
def _gather(Table, Index, Out, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + offsets, _lookup(Table, Index, offsets))


@triton.jit
def _add_in_one_tile(X, Y, Out, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(Out + offsets, tl.load(X + offsets) + tl.load(Y + offsets))


@triton.jit
def _negate(X, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(X + offsets, -tl.load(X + offsets))


@triton.jit
def _forgotten(X):
    tl.store(X, 0.0)


def gather(table, index):
    out = torch.empty(index.shape, dtype=table.dtype, device=table.device)
    _gather[(index.numel() // 1024,)](table, index, out, BLOCK=1024)
    return out


def add(x, y):
    out = torch.empty_like(x)
    _add_in_one_tile[(1,)](x, y, out, BLOCK=x.numel())
    return out


def negate_(x):
    _negate[(1,)](x, BLOCK=x.numel())
    return x
