import pytest
import torch
from rms_norm import rms_norm


@pytest.mark.parametrize("rows", [100, 65536])
def test_rms_norm(rows):
    x, weight = torch.randn(rows, 512, device="npu"), torch.randn(512, device="npu")
    expected = x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-6) * weight
    torch.testing.assert_close(rms_norm(x, weight), expected)
