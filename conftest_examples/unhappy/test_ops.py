import threading

import pytest
import torch
from ops import add, gather, negate_


def test_gather():
    table, index = torch.randn(4096).npu(), torch.randperm(4096, dtype=torch.int32).npu()
    assert torch.equal(gather(table, index), table[index])


def test_add():
    x = torch.randn(65536).npu()
    assert torch.equal(add(x, x), 2 * x)


@pytest.mark.triton_sim("_negate", timeout=2)
def test_negate():
    threading.Event().wait()  # A driver that hangs.
    assert negate_(torch.ones(128).npu()).sum() == -128
