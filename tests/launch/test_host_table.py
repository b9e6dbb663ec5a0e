"""A driver's grid function and heuristics, recorded as a table."""

from support.tile_kernels import KERNELS, launch

from pytest_triton_sim.chips import CHIPS, DEFAULT_SOC
from pytest_triton_sim.launch import host_table
from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.launch.host_table import Answer

LAUNCH = launch(KERNELS["elementwise"][0], grid=(32,))


def table(**host_code):
    call = Call(None, LAUNCH.grid, dict(LAUNCH.scalars), **host_code)
    return host_table.tabulate(call, [LAUNCH], CHIPS[DEFAULT_SOC])


def test_it_has_the_answers_that_the_host_gives():
    found = table(
        grid_function=lambda meta: (4096 // meta["B"] or 1 // 0,),
        heuristics={"C": lambda given: given["B"] // 4, "FLAG": lambda given: False},
    )
    assert (found.names, found.heuristic) == (("B",), ("C", "FLAG"))
    assert found.answer({"B": 512}) == Answer((8, 1, 1), {"C": 128})
    assert found.answer({"B": 8192}) is None  # The grid function raises.


def test_a_fixed_grid_gives_no_answers():
    assert table() == host_table.SILENT
