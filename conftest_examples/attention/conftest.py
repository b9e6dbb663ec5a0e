"""An attention loop, where Cube and Vector take turns. Its test needs no marker."""

import pytest


@pytest.fixture
def qkv():
    import torch

    return [torch.randn(512, 64, dtype=torch.float16, device="npu") for _ in range(3)]
