import torch
from residual import add


def check(rows_at_a_time):
    x, residual = torch.randn(2, 49152, 128, device="npu")
    scale = torch.randn(128, device="npu")
    torch.testing.assert_close(add(x, scale, residual, rows_at_a_time), x * scale + residual)


def test_by_row():
    check(1)


def test_by_tile():
    check(32)
