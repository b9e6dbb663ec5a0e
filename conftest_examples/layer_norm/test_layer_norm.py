import pytest
import torch
from layer_norm import LayerNorm


@pytest.mark.triton_sim("_layer_norm_fwd", shape={"M": 32, "N": 128})
@pytest.mark.triton_sim("_layer_norm_bwd", shape={"M": 32, "N": 64}, max_cycles=40_000)
@pytest.mark.parametrize("M, N", [(4096, 2048)])
def test_layer_norm(M, N):
    x = torch.randn(M, N, device="npu", requires_grad=True)
    weight, bias = torch.randn(N).npu(), torch.randn(N).npu()
    expected = torch.nn.functional.layer_norm(x, (N,), weight, bias)
    y = LayerNorm.apply(x, weight, bias)
    torch.testing.assert_close(y, expected, atol=1e-4, rtol=1e-4)

    dy = torch.randn_like(y)
    (dx,), (expected_dx,) = torch.autograd.grad(y, x, dy), torch.autograd.grad(expected, x, dy)
    torch.testing.assert_close(dx, expected_dx, atol=1e-4, rtol=1e-4)
