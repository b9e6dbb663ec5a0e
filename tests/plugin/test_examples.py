"""The projects in conftest_examples do what they say."""

import shutil
from xml.etree import ElementTree

import pytest
from support import needs

pytestmark = needs.compiler


@pytest.fixture
def example(project):
    def run(name, *arguments):
        source = needs.CHECKOUT / "conftest_examples" / name
        shutil.copytree(
            source, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*")
        )
        return project.run(*arguments)

    return run


def test_layer_norm(example):
    result = example("layer_norm")
    result.pytest.assert_outcomes(passed=2, skipped=1)
    assert result.ret == 0
    forward, backward = result.case("_layer_norm_fwd"), result.case("_layer_norm_bwd")
    assert forward["id"] == "test_layer_norm.py::test_layer_norm[M=32,N=128]"
    assert (forward["grid"], forward["constexprs"]) == ([32, 1, 1], {"BLOCK": 128})
    assert (backward["shape"], backward["grid"]) == ({"M": 32, "N": 64}, [32, 1, 1])
    (conclusion,) = result.report["conclusions"]
    assert (conclusion["evidence"], conclusion["withheld"]) == ("estimate", None)
    assert "suspected" in result.text
    assert "assertions are not judged" in result.text


def test_demo(example):
    result = example("demo")
    slow, fixed = result.case("add_by_row"), result.case("add_by_tile")
    assert (result.rules("add_by_row"), result.rules("add_by_tile")) == (
        ["small-transfers"],
        ["near-limit"],
    )
    assert slow["findings"][0]["gain"] == pytest.approx(slow["cycles"] / fixed["cycles"], rel=0.1)
    readme = (needs.CHECKOUT / "README.md").read_text(encoding="utf-8")
    shown = readme.split("`make demo` ends with:\n\n```\n")[1].partition("```")[0]
    assert shown in result.pytest.stdout.str()


def test_attention(example):
    result = example("attention")
    assert result.rules("_attention_fwd")[0] == "idle-cores"
    assert result.case("_attention_fwd")["config"] == "BLOCK=128"


def test_guesses(example, project):
    result = example("guesses")
    assert (result.case("_score")["reliable"], result.case("_double")["reliable"]) == (True, False)
    line = project.line_of("scores >= 0", "routing.py")
    assert result.case("_double")["notes"][0].startswith(f"routing.py:{line}: host code read")
    assert result.report["drivers"]["kept_files"] == ["snapshot.pt"]
    assert not (project.path / "snapshot.pt").exists()


def test_unhappy(example, project):
    result = example("unhappy", "--junitxml=junit.xml", "-rs")
    result.pytest.assert_outcomes(passed=1, skipped=2, xfailed=2)
    assert result.ret == 0
    assert result.statuses == {
        "_lookup": "inlined",
        "_gather": "estimated",
        "_add_in_one_tile": "failed",
        "_negate": "timeout",
        "_forgotten": "not-triggered",
    }
    (overflow,) = result.case("_add_in_one_tile")["findings"]
    assert overflow["rule"] == "ub-overflow"
    assert overflow["value"] > overflow["threshold"] == 192 * 1024
    assert f"{overflow['value']:.0f}" in result.row("_add_in_one_tile")["reason"]
    assert 'triton_sim("_forgotten")' in result.row("_forgotten")["reason"]
    assert f"ops.py:{project.line_of('def _forgotten')}: not-triggered" in result.text

    # JUnit shows xfail and skip alike, so the status leads the message and is a property.
    for test in ElementTree.parse(project.path / "junit.xml").iter("testcase"):
        status = result.statuses[test.get("name")]
        properties = {each.get("name"): each.get("value") for each in test.iter("property")}
        assert properties["triton_sim_status"] == status
        assert properties["triton_sim_backend"] == "offline"
        assert status == "estimated" or test.find("skipped").get("message").startswith(status)


def test_generated_operator(example):
    case = example("generated_operator", "--triton-sim-shapes=small").case("swish_kernel")
    assert case["id"] == "swish_triton_ascend_impl.py::ModelNew[case 2]"
    assert case["tensors"]["X"]["shape"] == [64, 128]
    assert "case 2 of 3 in swish_torch.json, the smallest" in case["notes"]


def test_widths(example, project):
    assert example("widths").row("_double_rows")["unchecked"] == 2
    reason = project.run("--triton-sim-shapes=all").row("_double_rows")["reason"]
    assert "ub-overflow: needs 262144 bytes" in reason


def test_unowned_tests(example):
    case = example("unowned_tests").case("_softmax")
    assert (case["status"], case["shape"]) == ("estimated", {"rows": 48, "columns": 512})


def test_hooks(example, project):
    result = example("hooks")
    assert result.rules("_scale")[-1] == "small-tile"
    assert "each block reads only 256 bytes" in result.text
    badge = project.path / ".triton-sim" / "badge.txt"
    assert badge.read_text(encoding="utf-8") == "0 profiled, 1 estimated, of 1\n"


def test_the_loop_ends_near_the_limit(project, monkeypatch):
    shutil.copytree(needs.CHECKOUT / "conftest_examples" / "loop", project.path, dirs_exist_ok=True)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--triton-sim-backend=offline")

    def step():
        return project.pytester.runpython("step.py").stdout.str()

    project.edit("rms_norm.py", "Weight + at % N", "Weight + columns")
    assert step() == "set: {'ROWS': 16}, grid [48, 1, 1]"
    project.edit("rms_norm.py", '"ROWS": 1', '"ROWS": 16')
    assert step().startswith("stop: ")
