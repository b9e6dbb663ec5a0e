"""A layer norm, forward and backward, with a shape of its own for each kernel."""

import pytest


@pytest.fixture(autouse=True)
def _idle_device():
    # Conftests may use torch_npu freely: without an NPU, the plugin's stand-in answers.
    import torch_npu

    yield
    torch_npu.npu.synchronize()
