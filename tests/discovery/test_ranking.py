"""The order of the files that may launch a kernel."""

from pytest_triton_sim.discovery.ranking import Ranking
from pytest_triton_sim.model import Kernel


def test_the_folder_of_all_kernels_counts_for_its_tests_but_a_common_name_does_not():
    ranking = Ranking([f"lib/ops/op{number}.py::forward" for number in range(30)])
    kernel = Kernel("lib/ops/op0.py::forward", "forward", "lib/ops/op0.py", 1)
    files = ["tests/layers/test_net.py", "tests/layers/test_ops.py", "tests/ops/test_other.py"]
    ranked = sorted(files, key=lambda file: ranking.key(kernel, file, "test", 3))
    assert ranked == [files[2], files[0], files[1]]


def test_a_folder_of_many_operators_names_none_of_them():
    """It holds too few of the project's kernels for its name to be a common word."""
    folders = ("lib/ops", "lib/ops/backends")
    ranking = Ranking([f"{each}/op{n}.py::forward" for each in folders for n in range(30)])
    kernel = Kernel("lib/ops/backends/op0.py::forward", "forward", "lib/ops/backends/op0.py", 1)
    near = ranking.key(kernel, "tests/test_net.py", "test", 2)
    assert near < ranking.key(kernel, "tests/test_backends.py", "test", 5)
