"""What a whole run says to do next: its order, its totals, and a loop that reads only JSON."""

import re

import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

DOUBLE = """
import torch, torch_npu, triton
import triton.language as tl

@triton.jit
def {name}(X, Y, n, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, BLOCK * tl.num_programs(0)):
        at = start + tl.arange(0, BLOCK)
        tl.store(Y + at, tl.load(X + at) * 2)

def run_{name}(n, programs, block):
    x = torch.empty(n, device="npu")
    {name}[(programs,)](x, torch.empty_like(x), n, block)
"""
LARGE = 48 * 8192 * 16


def script(programs, block):
    main = f"if __name__ == '__main__':\n    run_double({LARGE}, {programs}, {block})\n"
    return DOUBLE.format(name="double") + main


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    """The runs of a loop that reads only the JSON report, and does what it says."""
    project = SharedProject(tmp_path_factory)
    settings, results = {"programs": 1, "block": 65536}, []
    patterns = {
        "programs": r"over (\d+) programs",
        "block": r"BLOCK (?:to|from \d+ to about) (\d+)",
    }
    for _ in range(5):
        project.write("ops.py", script(**settings))
        results.append(project.run())
        (conclusion,) = results[-1].report["conclusions"]
        if not conclusion["next_step"]:
            break
        for name, pattern in patterns.items():
            if found := re.search(pattern, conclusion["next_step"]):
                settings[name] = int(found[1])
    return results


def test_following_the_advice_ends_at_the_limit(loop):
    seen = [result.report["conclusions"][0]["rule"] for result in loop]
    assert seen == ["ub-overflow", "idle-cores", "near-limit"]


def test_an_overflow_names_its_tile_and_a_size_that_compiles(loop):
    (found,) = loop[0].case("double")["findings"]
    assert found["message"].endswith("its largest tile is 65536 f32")
    assert found["advice"].startswith("set BLOCK to 32768, which compiles, in place of 65536")
    assert "tl.load" in found["text"]


def test_a_total_says_what_it_lacks_and_a_marker_completes_it(project):
    tests = """
        import pytest
        from ops import run_first, run_second

        @pytest.mark.triton_sim("second")
        def test_small():
            run_second(64, 1, 64)

        @pytest.mark.triton_sim("first")
        def test_half():
            run_first(4096, 1, 4096)
            run_second(4096, 1, 4096)

        @pytest.mark.triton_sim
        def test_both():
            run_first(4096, 1, 4096)
            run_second(4096, 1, 4096)
    """
    project.write("ops.py", DOUBLE.format(name="first"), DOUBLE.format(name="second"))
    project.write("test_ops.py", tests)
    text = project.run("-v").text
    assert re.search(r"test_half: over ~[\d,]+ cycles .* left out: second;", text)
    assert re.search(r"test_both: ~[\d,]+ cycles ~50% first: .* ~50% second", text)


def test_kernels_compete_only_within_a_driver(project):
    tests = f"""
        from a import run_first
        from b import run_second, run_alone

        def test_operator():
            run_first({LARGE}, 48, 8192)
            run_first({LARGE}, 48, 8192)
            run_second({LARGE}, 48, 512)

        def test_alone():
            run_alone({LARGE // 16}, 1, 8192)
    """
    both = DOUBLE.format(name="second") + DOUBLE.format(name="alone")
    project.write("a.py", DOUBLE.format(name="first"))
    project.write("b.py", both)
    project.write("test_ops.py", tests)
    result = project.run()
    first, second, alone = (result.case(name) for name in ("first", "second", "alone"))
    totals = {total["driver"]: total for total in result.report["totals"]}
    total = totals["test_ops.py::test_operator"]
    assert total["cycles"] == 2 * first["cycles"] + second["cycles"]
    assert [(p["kernel"], p["launches"], p["share"]) for p in total["parts"]] == [
        ("b.py::second", 1, second["cycles"] / total["cycles"]),
        ("a.py::first", 2, 2 * first["cycles"] / total["cycles"]),
    ]
    assert f"test_ops.py::test_operator: ~{total['cycles']:,} cycles" in result.text

    # `alone` takes fewer cycles than `second`, but wins more of its own driver's.
    assert alone["cycles"] < second["cycles"]
    table = re.findall(r"^(\w+) +estimated .*:(\d+)$", result.pytest.stdout.str(), re.MULTILINE)
    cases = {"alone": alone, "second": second, "first": first}
    assert table == [(name, str(case["findings"][0]["line"])) for name, case in cases.items()]
    conclusions = {each["operator"]: each for each in result.report["conclusions"]}
    assert (conclusions["b.py"]["kernel"], conclusions["b.py"]["rule"]) == (
        "b.py::alone",
        "idle-cores",
    )
    assert conclusions["b.py"]["gain"] == alone["findings"][0]["gain"]
