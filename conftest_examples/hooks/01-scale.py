import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl


@triton.jit
def _scale(X, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + offsets, tl.load(X + offsets) * factor)


if __name__ == "__main__":
    x = torch.ones(2048, device="npu")
    _scale[(2048 // 64,)](x, 3.0, BLOCK=64)
    assert x.eq(3).all()
