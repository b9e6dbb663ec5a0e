import pytest
import torch
import torch_npu  # noqa: F401
from rows import double_rows


@pytest.mark.parametrize("width", [64, 384, 512])
def test_double_rows(width):
    x = torch.randn(6144, width, device="npu")
    torch.testing.assert_close(double_rows(x.clone()), x * 2)
