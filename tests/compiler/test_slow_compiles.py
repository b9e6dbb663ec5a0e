"""A slow compile costs a bounded time once, and is named as such."""

import pytest
from support import needs
from support.project import SharedProject

from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.compiler import patience

pytestmark = needs.compiler

NETWORK = """
    at = tl.arange(0, 64)
    for step in tl.static_range(ROWS):
        for row in tl.static_range(step % 2, ROWS - 1, 2):
            a, b = tl.load(X + row * 64 + at), tl.load(X + row * 64 + 64 + at)
            tl.store(X + row * 64 + at, tl.minimum(a, b))
            tl.store(X + row * 64 + 64 + at, tl.maximum(a, b))
"""
OPERATOR = f"""
@triton.jit
def negate(X):
    tl.store(X + tl.arange(0, 64), -tl.load(X + tl.arange(0, 64)))

@triton.jit
def sort_rows(X, ROWS: tl.constexpr):{NETWORK}
def descending(x):
    negate[(1,)](x)
    sort_rows[(1,)](x, len(x))

if __name__ == "__main__":
    descending(torch.ones(48, 64, device="npu"))
"""
#: It is long, and yet compiles in a second.
LONG_SUM = """
    at, total = tl.arange(0, 64), tl.zeros((64,), tl.float32)
    for step in tl.static_range(6 * ROWS):
        total += tl.load(X + step * 8 + at)
    tl.store(X + at, total)
"""
NOTE_COMPILED = """
def pytest_runtest_teardown(item):
    kept = len(list(item.config.rootpath.glob(".triton-sim/recordings/*/compiled/*/entry.json")))
    with open(item.config.rootpath / "compiled.txt", "a") as file:
        print(f"{item.name}: {kept}", file=file)
"""
#: This leaves a compile three seconds, and one of 20 rows takes over twenty.
TIMEOUT = 4


@pytest.fixture
def network(bench, empty):
    kernel = bench.jit(NETWORK, "X, ROWS: tl.constexpr")
    return lambda rows: bench.launch(kernel, (1,), empty(2**16), rows)


def refusal(bench, launch, **options):
    with pytest.raises(NoProfile) as caught:
        bench.profile(launch, timeout=TIMEOUT, **options)
    return caught.value, "$ bishengir-compile" in caught.value.log.read_text(encoding="utf-8")


def test_one_specialization_runs_out_of_time_for_all_but_the_short(bench, network, tmp_path):
    store = tmp_path / "compiled"
    (first, ran), (second, ran_again) = (
        refusal(bench, network(rows), compiled=store) for rows in (20, 19)
    )
    assert (first.reason.kind, ran, ran_again) == ("timeout", True, False)
    assert first.reason.line == second.reason.line == network(20).kernel.line + 2
    assert "slow compile: this loop unrolls it to 1,2" in str(first)
    assert "another launch" in str(second)
    assert bench.profile(network(2), timeout=TIMEOUT, compiled=store).vector.elapsed


def test_compiles_that_end_but_are_slow_add_up(bench, network, tmp_path):
    store, launch = tmp_path / "compiled", network(12)
    seconds = patience.LIMITS.seconds_within(TIMEOUT)
    for _ in range(5):
        patience._append(patience._journal(store, launch), patience._SlowOne(seconds, seconds, 500))
    error, ran = refusal(bench, launch, compiled=store)
    assert (error.reason.slow_compile.kind, ran) == ("like-another", False)


def test_a_front_end_that_would_unroll_for_hours_is_stopped(bench, network):
    error, ran = refusal(bench, network(10**4))
    assert (error.reason.line, ran) == (network(2).kernel.line + 2, False)
    assert "slow compile" in str(error)


def test_its_operator_and_its_neighbour_do_not_wait_for_a_long_network(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(OPERATOR)
    run = project.run("ops.py")
    assert run.statuses == {"negate": "estimated", "sort_rows": "timeout"}
    reason = run.row("sort_rows")["reason"]
    assert f"ops.py:{project.line_of('for step')}: slow compile: this loop unrolls it" in reason
    assert "range in place of tl.static_range" in reason
    logs = project.path.glob(".triton-sim/profiles/sort_rows*/offline.log")
    assert {"$ bishengir-compile" in log.read_text(encoding="utf-8") for log in logs} == {False}


def test_a_long_kernel_is_left_to_its_own_item_which_completes_the_operator(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(OPERATOR.replace(NETWORK, LONG_SUM))
    project.write("conftest.py", NOTE_COMPILED)
    run = project.run("ops.py")
    compiled = (project.path / "compiled.txt").read_text(encoding="utf-8").splitlines()
    assert compiled == ["negate: 1", "sort_rows: 2"]
    (operator,) = run.report["operators"]
    assert operator["cycles"] == run.case("negate")["cycles"] + run.case("sort_rows")["cycles"]
