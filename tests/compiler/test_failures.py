"""A launch that gives no profile gets a true reason."""

from dataclasses import replace

import pytest
from support import needs

from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.patience import Patience
from pytest_triton_sim.errors import UserError

pytestmark = needs.compiler


def refusal(bench, launch, **changes):
    with pytest.raises(NoProfile) as caught:
        bench.profile(launch, **changes)
    return caught.value


@pytest.fixture
def add(bench, kernels, empty):
    x = empty(128)
    return bench.launch(kernels.add, (1,), x, x, x, 128, 128)


@pytest.fixture(scope="module")
def faulty_site(tmp_path_factory):
    """A folder whose `sitecustomize` makes the child run `fault.py` where it would read the IR."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(
        "import os, pathlib, signal\n"
        "from pytest_triton_sim.compiler.ir import reader\n"
        "fault = pathlib.Path(__file__).with_name('fault.py')\n"
        "reader.read = lambda text: exec(fault.read_text())\n",
        encoding="utf-8",
    )
    return folder


def test_a_tile_too_large_for_ub(bench, kernels, empty):
    x = empty(128)
    launch = bench.launch(kernels.add, (1,), x, x, x, 128, 65536)
    kernel = replace(launch.kernel, file='/算子 "a", [b].py')
    error = refusal(bench, launch, functions=(kernel,))
    overflow = error.reason.overflow
    assert (overflow.needed_bytes, overflow.available_bytes) == (2 * 65536 * 4, 192 * 1024)
    assert overflow.buffer == "UB"
    assert kernel.holds(error.reason.file, error.reason.line)
    assert error.reason.line > kernel.line
    assert str(error).startswith("compiling: ")
    assert all(word in str(error) for word in ("ub-overflow", "524288", "196608"))
    assert "ub overflow" in error.log.read_text(encoding="utf-8")


def test_a_tile_too_large_for_l0c(bench, kernels, empty):
    x = empty(512, 512, dtype="float16")
    launch = bench.launch(kernels.matmul, (1, 1), x, x, x, 512, 512, 512, 512, 512, 64)
    overflow = refusal(bench, launch).reason.overflow
    assert (overflow.buffer, overflow.needed_bytes) == ("L0C", 512 * 512 * 4)


@pytest.mark.parametrize(
    ("block", "mark", "words"),
    [(128, "mismatched", "incompatible dimensions"), (1024, "static_assert", "block is too large")],
)
def test_a_front_end_error_names_the_line(bench, kernels, empty, line_of, block, mark, words):
    reason = str(refusal(bench, bench.launch(kernels.calls_mismatched, (1,), empty(1024), block)))
    assert reason.startswith(f"compiling: offline_kernels.py:{line_of(mark)}: ")
    assert words in reason
    assert "tool limit" not in reason


def test_a_compiler_crash_is_a_tool_limit(bench, kernels, empty):
    launch = bench.launch(kernels.crashes_the_adapter, (1,), empty(16, dtype="int64"), 4)
    reason = str(refusal(bench, launch))
    assert reason.startswith("compiling: tool limit: triton-adapter-opt was killed by SIGABRT")


def test_an_unbundled_kernel_starts_no_child(bench, add):
    error = refusal(bench, add, unbundled="it uses table (dict)")
    assert str(error).startswith("bundling: ")
    assert "table (dict)" in str(error)
    assert error.log is None


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "was killed by SIGSEGV"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "out of memory?"),
        ("os._exit(0)", "exited with status 0 and left no result"),
        ("raise MemoryError", "out of memory"),
        ("raise KeyError('new op')", "tool limit: KeyError: 'new op'"),
    ],
)
def test_a_child_that_breaks(bench, add, faulty_site, monkeypatch, code, words):
    (faulty_site / "fault.py").write_text(code, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(faulty_site))
    error = refusal(bench, add)
    assert str(error).startswith("estimating: ")
    assert words in str(error)
    assert error.reason.kind != "timeout"


@pytest.fixture
def no_room(tmp_path, monkeypatch):
    """A limit on a file's size stands for a quota, which the disk's free space does not show."""
    (tmp_path / "sitecustomize.py").write_text(
        "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))\n",
        encoding="utf-8",
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def test_a_kernel_is_not_blamed_for_its_adapters_failure_without_room(
    bench, kernels, empty, no_room
):
    launch = bench.launch(kernels.crashes_the_adapter, (1,), empty(16, dtype="int64"), 4)
    error = refusal(bench, launch, release="3.2.0")
    assert str(error) == "compiling: [Errno 27] File too large"
    assert error.log in bench.backend(release="3.2.0").mishaps


def test_a_compiler_without_room_for_its_files_is_not_blamed(bench, add, no_room):
    error = refusal(bench, add)
    assert "$ bishengir-compile" in error.log.read_text(encoding="utf-8")
    assert str(error) == "compiling: [Errno 27] File too large"
    assert bench.backend().mishaps == [error.log]


def test_a_child_that_runs_out_of_time(bench, add):
    error = refusal(bench, add, timeout=0.01)
    assert error.reason.kind == "timeout"
    assert "no result within 0.01 s" in str(error)


def test_a_short_kernel_is_not_blamed_for_a_timeout_by_the_clock(add, tmp_path):
    with pytest.raises(Refusal) as caught:
        Patience(add, 0.5, tmp_path)._refuse("starved")
    reason = caught.value.reason
    assert (reason.kind, reason.slow_compile) == ("timeout", None)
    assert not list(tmp_path.glob("*.slow"))


def test_a_triton_that_does_not_import_stops_the_run(bench, add, tmp_path, monkeypatch):
    (tmp_path / "pybind11.py").write_text("raise ImportError('damaged')", encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(UserError, match=r"triton-ascend does not import .*damaged"):
        bench.profile(add)
