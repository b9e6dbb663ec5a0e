"""What is written as JSON is read back the same."""

import math
from typing import Any

import pytest

from pytest_triton_sim.system import codec


@pytest.mark.parametrize("value", [2**70 + 1, -0.0, 0.1 + 0.2, -math.inf, "算子", "a\udcff.py"])
def test_a_constexpr_or_a_name_comes_back_exactly(value):
    assert repr(codec.loads(list[Any], codec.dumps([value]))) == repr([value])
