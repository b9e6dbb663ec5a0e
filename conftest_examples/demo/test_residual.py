import torch
from residual import add_relu, add_relu_fixed


def check(operator):
    x, residual = (torch.randn(24576, 256, device="npu") for _ in range(2))
    scale = torch.randn(256, device="npu")
    torch.testing.assert_close(operator(x, scale, residual), torch.relu(x * scale + residual))


def test_add_relu():
    check(add_relu)


def test_add_relu_fixed():
    check(add_relu_fixed)
