"""Other toolchains are imitated: each release's defaults, and what it needs of UB."""

import json
from pathlib import Path

import pytest
from support import needs

from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.cli import main
from pytest_triton_sim.compiler.releases import BLOCKS_IN_A_LOOP, RELEASES, flags
from pytest_triton_sim.diagnosis.notes import word_note


@pytest.mark.parametrize(
    ("release", "variable", "ttir", "loops"),
    [
        ("3.2.0", None, "", False),
        ("3.2.1", None, "", False),
        ("3.2.1", "1", "tt.atomic_rmw fadd", True),
        ("3.2.2", None, "%1 = tt.load %0 : !tt.ptr<f32>", True),
        ("3.2.2", "0", "", False),
        ("3.2.2", "1", "tt.atomic_cas acq_rel", False),
        ("3.2.2", None, "%1 = tt.load %0 {isVolatile = true}", False),
        ("3.2.2", None, "tt.store %0, %1 cacheModifier = cg", False),
    ],
)
def test_which_launches_loop_over_the_grid(release, variable, ttir, loops):
    environment = {"TRITON_ALL_BLOCKS_PARALLEL": variable} if variable else {}
    assert (BLOCKS_IN_A_LOOP in flags(RELEASES[release], {}, environment, ttir)) == loops


@needs.compiler
def test_one_stage_turns_multi_buffering_off_only_in_3_2_2(bench, physics, empty):
    x = empty(2**20)
    launch = bench.launch(physics.copy, (1,), x, x, 256, 4096, num_stages=1)
    old, new = (bench.profile(launch, release=each) for each in ("3.2.1", "3.2.2"))
    assert old.work.ub_bytes == 2 * new.work.ub_bytes
    assert new.vector.elapsed > 1.3 * old.vector.elapsed


@needs.compiler
def test_an_option_is_refused_only_by_a_release_that_lacks_it(bench, physics, empty):
    x = empty(4096)
    launch = bench.launch(physics.copy, (1,), x, x, 1, 4096, code_motion=False)
    assert "options-dropped" not in [note.kind for note in bench.profile(launch).notes]
    with pytest.raises(NoProfile, match=r"option code_motion; leave it out, or use 3\.2\.2"):
        bench.profile(launch, release="3.2.1")


@needs.compiler
def test_a_long_vector_kernel_gets_the_quick_sync_pass_unless_it_chooses(bench, kernels, empty):
    def profile(steps, **options):
        x = empty(steps * 256)
        return bench.profile(bench.launch(kernels.unrolled_sum, (1,), x, x, steps, **options))

    short, long, solved = profile(8), profile(100), profile(100, sync_solver=True)
    noted = [any(n.kind == "quick-sync" for n in each.notes) for each in (short, long, solved)]
    assert noted == [False, True, False]
    assert "sync-solver=False" in Path(long.log).read_text(encoding="utf-8")
    assert long.vector.elapsed == pytest.approx(solved.vector.elapsed, rel=0.05)


@needs.compiler
@pytest.mark.parametrize("release", RELEASES)
def test_a_minimum_that_overflows_only_for_its_nan_guards(bench, physics, empty, release):
    launch = bench.launch(physics.running_minimum, (1,), empty(2**20), empty(1), 2**20, 16384)
    with pytest.raises(NoProfile, match=r"ub-overflow.*ascendnpu-ir 1\.2\.0.*may differ"):
        bench.profile(launch, release=release)


@needs.compiler
def test_a_transposed_load_overflows_for_its_padding_only_in_3_2_0(bench, physics, empty):
    x = empty(128, 128)
    launch = bench.launch(physics.add_transposed, (1,), x, x, x, 96)
    with pytest.raises(NoProfile, match="needs 331776 bytes"):
        bench.profile(launch, release="3.2.0")
    asked = bench.profile(launch, release="3.2.0", options={"enable_linearize": True})
    new = bench.profile(launch, release="3.2.1")
    assert new.vector == asked.vector
    assert "VNCHWCONV" in {row.instr for row in new.vector.rows}


@needs.compiler
def test_a_division_in_an_address_is_tiled_from_3_2_1_on(bench, empty):
    body = """
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + i, tl.load(x + i // 128 * 256 + i % 128))
    """
    kernel = bench.jit(body, "x, y, BLOCK: tl.constexpr")
    launch = bench.launch(kernel, (48,), empty(48 * 8192), empty(48 * 4096), 4096)
    profiles = [bench.profile(launch, release=each) for each in ("3.2.0", "3.2.1", None)]
    is_scalar = [any(c.rule == "scalar-lowering" for c in each.causes) for each in profiles]
    assert is_scalar == [True, False, False]
    asked = bench.profile(launch, options={"optimize_dynamic_offset": True})
    assert "optimize_dynamic_offset=True" in word_note(profiles[2].notes[0])
    assert profiles[0].notes == asked.notes == ()


@needs.compiler
@pytest.mark.parametrize("offset", ["at % 128", "(i % n)", "i + (i % 128 == 5)"])
def test_a_division_that_needs_no_option_or_is_not_tiled_has_no_note(bench, empty, offset):
    body = f"""
        at = tl.arange(0, 256)
        i = tl.program_id(0) * 256 + at
        tl.store(x + i, tl.load(x + {offset}))
    """
    launch = bench.launch(bench.jit(body, "x, n"), (2,), empty(1024), 100)
    assert bench.profile(launch).notes == ()


@needs.compiler
def test_a_tiling_that_the_release_may_not_make_causes_no_overflow(bench, empty):
    body = """
        i = tl.program_id(0) * 4096 + tl.arange(0, 4096)
        tl.store(y + i, tl.load(x + (i + 3) % 2, mask=i < n), mask=i < n)
    """
    launch = bench.launch(bench.jit(body, "x, y, n"), (96,), empty(128), empty(2**20), 2**18)
    assert bench.profile(launch, release="3.2.1").reliable


@needs.compiler
def test_a_float_quotient_may_be_part_of_an_address_from_3_2_1_on(bench, physics, empty):
    x = empty(4096)
    launch = bench.launch(physics.rows_by_float_division, (4,), x, x, 4, 11)
    with pytest.raises(NoProfile, match="use a later triton-ascend"):
        bench.profile(launch, release="3.2.0")
    profile = bench.profile(launch, release="3.2.1")
    assert profile.reliable
    assert not profile.work.unknown_ops


@needs.compiler
def test_a_passing_crash_of_the_adapter_costs_nothing(bench, physics, empty, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import subprocess\n"
        "run, crashes = subprocess.run, [-6, -11]\n"
        "def flaky(command, **options):\n"
        "    if crashes and 'adapter' in str(command[0]):\n"
        "        raise subprocess.CalledProcessError(crashes.pop(), command, b'', b'')\n"
        "    return run(command, **options)\n"
        "subprocess.run = flaky\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert bench(physics.copy, (1,), empty(64), empty(64), 1, 64).cycles


@needs.compiler
def test_the_option_names_its_defaults_and_holds_a_baseline_to_them(pytester):
    pytester.makepyfile(
        op="""
        import torch, torch_npu, triton, triton.language as tl

        @triton.jit
        def fill(out):
            tl.store(out + tl.program_id(0) * 8 + tl.arange(0, 8), 1.0)

        @triton.jit
        def count(out):
            tl.atomic_add(out + tl.arange(0, 8), 1.0)

        if __name__ == "__main__":
            out = torch.empty(70_000 * 8, device="npu")
            fill[(70_000,)](out)
            count[(70_000,)](out)
        """
    )

    chosen = "--triton-sim-compiler=3.2.2", "--triton-sim-report=json:r.json"
    result = pytester.runpytest_subprocess("--triton-sim", "op.py", *chosen)
    result.stdout.fnmatch_lines(["offline back end*3.2.2's defaults"])
    report = json.loads((pytester.path / "r.json").read_text())
    assert report["toolchain"]["defaults"] == "3.2.2"
    fill, count = report["kernels"]
    assert fill["status"] == "estimated"
    assert "grid-too-large" in count["reason"]
    assert "atomics" in count["cases"][0]["findings"][0]["advice"]

    report["toolchain"]["defaults"] = "3.2.0"
    (pytester.path / "other.json").write_text(json.dumps(report))
    assert main(["merge", "r.json", "other.json"]) == 2

    for options, message in [
        (["--triton-sim-baseline=other.json"], "*Pass --triton-sim-compiler=3.2.0*"),
        (["--triton-sim-compiler=3.3"], "*must be one of 3.2.0, 3.2.1, 3.2.2*"),
    ]:
        result = pytester.runpytest_subprocess("--triton-sim", "op.py", *options)
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        result.stderr.fnmatch_lines([message])
