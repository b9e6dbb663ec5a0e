import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def _mean(values, N):
    return tl.sum(values, axis=0) / N


@triton.jit
def _layer_norm_fwd(X, W, B, Y, Mean, Rstd, N, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < N
    x = tl.load(X + row * N + columns, mask=inside, other=0.0)
    mean = _mean(x, N)
    centred = tl.where(inside, x - mean, 0.0)
    rstd = 1 / tl.sqrt(_mean(centred * centred, N) + eps)
    w = tl.load(W + columns, mask=inside)
    b = tl.load(B + columns, mask=inside)
    tl.store(Y + row * N + columns, centred * rstd * w + b, mask=inside)
    tl.store(Mean + row, mean)
    tl.store(Rstd + row, rstd)


@triton.jit
def _layer_norm_bwd(X, W, DY, Mean, Rstd, DX, DW, N, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < N
    x = tl.load(X + row * N + columns, mask=inside, other=0.0)
    dy = tl.load(DY + row * N + columns, mask=inside, other=0.0)
    weighted = dy * tl.load(W + columns, mask=inside, other=0.0)
    rstd = tl.load(Rstd + row)
    normed = (x - tl.load(Mean + row)) * rstd
    dx = weighted - normed * _mean(normed * weighted, N) - _mean(weighted, N)
    tl.store(DX + row * N + columns, dx * rstd, mask=inside)
    tl.store(DW + row * N + columns, dy * normed, mask=inside)


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias, eps=1e-5):
        M, N = x.shape
        y, mean, rstd = torch.empty_like(x), x.new_empty(M), x.new_empty(M)
        block = triton.next_power_of_2(N)
        _layer_norm_fwd[(M,)](x, weight, bias, y, mean, rstd, N, eps, BLOCK=block)
        ctx.save_for_backward(x, weight, mean, rstd)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight, mean, rstd = ctx.saved_tensors
        M, N = x.shape
        dx, dw = torch.empty_like(x), torch.empty_like(x)
        block = triton.next_power_of_2(N)
        _layer_norm_bwd[(M,)](x, weight, dy.contiguous(), mean, rstd, dx, dw, N, BLOCK=block)
        return dx, dw.sum(0), dy.sum(0), None
