import torch
import triton
import triton.language as tl


@triton.jit
def swish_kernel(X, Y, count, beta, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + offsets, mask=offsets < count)
    tl.store(Y + offsets, x * tl.sigmoid(beta * x), mask=offsets < count)


class ModelNew(torch.nn.Module):
    def forward(self, x, beta):
        y = torch.empty_like(x)
        swish_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), beta, BLOCK=1024)
        return y
