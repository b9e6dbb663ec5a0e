"""The device's default random generator, whose state libraries read to seed their kernels."""

from __future__ import annotations

from typing import Any

from pytest_triton_sim.standin import taint


def make_default(torch: Any) -> Any:
    """A generator whose state is an NPU's: a seed and an offset, of eight bytes each."""

    class Philox(torch._C.Generator):  # type: ignore[misc]
        #: The step that has set the offset, and the offset. Each step starts from 0.
        _offset = 0, 0

        def initial_seed(self) -> int:
            return int(torch.initial_seed())

        def get_offset(self) -> int:
            step, offset = self._offset
            return offset if step == taint.step.number else 0

        def set_offset(self, offset: int) -> Philox:
            self._offset = taint.step.number, offset
            return self

        def get_state(self) -> Any:
            state = torch.tensor([self.initial_seed(), self.get_offset()], dtype=torch.uint64)
            return state.view(torch.uint8)

        def set_state(self, state: Any) -> Philox:
            seed, offset = state.view(torch.uint64).tolist()
            if seed != self.initial_seed():
                torch.default_generator.manual_seed(seed)
            return self.set_offset(offset)

        def manual_seed(self, seed: int) -> Philox:
            torch.default_generator.manual_seed(seed)
            super().manual_seed(seed)
            return self.set_offset(0)

    return Philox()
