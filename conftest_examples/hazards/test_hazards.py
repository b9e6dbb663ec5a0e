import torch
import torch_npu  # noqa: F401
from faults import add_rows, clear_rows, double, sum_rows


def test_double():
    x = torch.randn(1000, device="npu")
    double[(4,)](x, torch.empty_like(x), 1000, 256)


def test_clear_rows():
    clear_rows[(48,)](torch.empty(576_000, 4096, device="npu"), 576_000, 4096)


def test_add_rows():
    x, index = torch.randn(48, 256, device="npu"), torch.arange(48, device="npu") % 4
    add_rows[(48,)](x, index, torch.zeros(4, 256, device="npu"), 256)


def test_sum_rows():
    total = torch.empty(256, device="npu")
    sum_rows[(48,)](torch.randn(48, 256, device="npu"), total, 256)
