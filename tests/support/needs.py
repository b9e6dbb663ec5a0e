"""Skip marks for what a machine may lack."""

import importlib.util
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
CAPTURES = CHECKOUT.parent / "shared" / "captures"

compiler = pytest.mark.skipif(
    not all(importlib.util.find_spec(name) for name in ("triton", "ascendnpuir", "torch")),
    reason="needs the offline extra",
)
captures = pytest.mark.skipif(not CAPTURES.is_dir(), reason="needs the real captures")
