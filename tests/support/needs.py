"""Skip marks for what a machine may lack."""

import importlib.util
from pathlib import Path

import pytest

from pytest_triton_sim.compiler import toolchain
from pytest_triton_sim.errors import UserError

CHECKOUT = Path(__file__).parents[2]
CAPTURES = CHECKOUT.parent / "shared" / "captures"


def _has_compiler():
    try:
        toolchain.find()
    except UserError:
        return False
    return all(map(importlib.util.find_spec, ("triton", "torch")))


compiler = pytest.mark.skipif(not _has_compiler(), reason="needs the offline compiler")
captures = pytest.mark.skipif(not CAPTURES.is_dir(), reason="needs the real captures")
