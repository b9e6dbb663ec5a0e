"""Names the program and the element of a hazard as the kernel's author knows them."""

from __future__ import annotations

from pytest_triton_sim.accesses import addresses
from pytest_triton_sim.accesses.account import Access
from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.model import Figures


def program_name(kernel: Kernel, access: Access, row: int) -> str:
    """A row's program: its id, or its ids if the grid has more than one axis."""
    grid = kernel.launch.grid
    ids = [int(each) for each in addresses.program_ids(access.rows.programs[row], grid)]
    rank = max((axis + 1 for axis, size in enumerate(grid) if size > 1), default=1)
    return str(ids[0] if rank == 1 else tuple(ids[:rank]))


def of_access(kernel: Kernel, access: Access, row: int, place: int) -> Figures:
    """Says who touches which element. `place` is its first byte in the storage."""
    tensors = kernel.launch.tensors
    names = kernel.tensors_behind(access.op.operands[0])
    name = next(each for each in names if tensors[each].storage == access.storage)
    return {
        "program": program_name(kernel, access, row),
        "verb": "writes" if access.writes else "reads",
        "tensor": name,
        "element": int(place) // tensors[name].itemsize - tensors[name].offset,
    }
