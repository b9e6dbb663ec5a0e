"""Makes a kernel's results wrong on purpose. A test that still passes does not check them."""

from __future__ import annotations

from typing import Any

import torch

from pytest_triton_sim.interpreter.memory import WatchedBuffer
from pytest_triton_sim.standin import deferred, layouts


def spoil(tensor: Any, buffer: WatchedBuffer) -> None:
    """Changes each element that a launch wrote.

    Floats keep their sign and stay finite, so that a check of only those does not notice. The same
    launch is always spoilt alike, so neither does a comparison of the kernel with itself.
    """
    size, width = tensor.untyped_storage().nbytes(), tensor.element_size()
    with deferred.plain_torch(), torch.no_grad():
        layout = layouts.Layout(tensor.dtype, (size // width,), (1,), 0, size)
        elements, at = (
            layout.over(tensor.untyped_storage()),
            torch.from_numpy(buffer.written(width)),
        )
        if not tensor.is_floating_point():
            bits = elements.view(torch.uint8)
            bits[at * width] ^= 1
        elif width > 1:
            old = elements[at].double()
            factors = 1.5 + at % 7 / 4
            new = old * factors if old.any() else factors
            elements[at] = new.to(tensor.dtype)
        else:  # torch computes little in fp8. This bit is the lowest of its exponent, or below it.
            elements.view(torch.uint8)[at] ^= 4
