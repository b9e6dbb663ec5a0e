"""The projects in conftest_examples do what they say."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

#: These have no hook and no setting, so they can share a rootdir and a run.
PLAIN = ("attention", "guesses", "layer_norm", "unhappy", "widths")


def copy(name, folder):
    source = needs.CHECKOUT / "conftest_examples" / name
    shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))


@pytest.fixture
def example(project):
    def run(name, *arguments):
        copy(name, project.path)
        return project.run(*arguments)

    return run


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    for name in PLAIN:
        copy(name, project.path / name)
    return project


@pytest.fixture(scope="module")
def result(plain):
    return plain.run("--junitxml=junit.xml", "-rs")


def statuses(result, folder):
    rows = (row for row in result.report["kernels"] if row["file"].startswith(f"{folder}/"))
    return {row["name"]: row["status"] for row in rows}


def test_the_plain_examples_pass_as_estimates(result):
    result.pytest.assert_outcomes(passed=6, skipped=3, xfailed=3)
    assert result.ret == 0
    assert "suspected" in result.text
    assert "assertions are not judged" in result.text


def test_layer_norm(result):
    assert list(statuses(result, "layer_norm").values()) == ["inlined", "estimated", "estimated"]
    forward, backward = result.case("_layer_norm_fwd"), result.case("_layer_norm_bwd")
    assert forward["id"] == "layer_norm/test_layer_norm.py::test_layer_norm[M=32,N=128]"
    assert (forward["grid"], forward["constexprs"]) == ([32, 1, 1], {"BLOCK": 128})
    assert (backward["shape"], backward["grid"]) == ({"M": 32, "N": 64}, [32, 1, 1])
    conclusions = {each["operator"]: each for each in result.report["conclusions"]}
    conclusion = conclusions["layer_norm/layer_norm.py"]
    assert (conclusion["evidence"], conclusion["withheld"]) == ("estimate", None)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """As `make demo` runs it: from a folder above, which has tests of its own."""
    project = SharedProject(tmp_path_factory)
    copy("demo", project.path / "demo")
    project.write("tests/test_other.py", "import importlib\ndef test_set(): set().add(1)")
    return project.run("demo")


def test_demo(demo):
    slow, fixed = demo.report["operators"]
    assert demo.rules("add_by_row") == ["small-transfers"]
    assert [found["rule"] for found in slow["findings"]] == ["fusable"]
    assert [found["rule"] for found in fixed["findings"]] == ["near-limit"]
    assert fixed["bound"]["cycles"] == pytest.approx(slow["bound"]["cycles"], rel=0.05)
    assert blocks_in_the_readme()[0] in demo.pytest.stdout.str()


def blocks_in_the_readme():
    readme = (needs.CHECKOUT / "README.md").read_text(encoding="utf-8")
    section = readme.split("`make demo` ends with:")[1].partition("\n## ")[0]
    return re.findall(r"^```\n(.*?)^```", section, re.DOTALL | re.MULTILINE)


def test_the_readme_shows_every_line_of_the_demos_summary(demo):
    printed = re.search(
        r"= triton-sim =+\n\n(.*?)^=+ 3 passed", demo.pytest.stdout.str(), re.S | re.M
    )
    assert "\n".join(blocks_in_the_readme()) == printed[1]


def test_attention(result):
    assert result.rules("_attention_fwd")[0] == "idle-cores"
    assert result.case("_attention_fwd")["config"] == "BLOCK=128"


def test_guesses(plain, result):
    assert (result.case("_score")["reliable"], result.case("_double")["reliable"]) == (True, False)
    line = plain.line_of("scores >= 0", "guesses/routing.py")
    note = result.case("_double")["notes"][0]
    assert note.startswith(f"routing.py:{line}: host code read")
    assert result.report["drivers"]["kept_files"] == ["guesses/snapshot.pt"]
    assert not list(plain.path.rglob("snapshot.pt"))


def test_unhappy(plain, result):
    assert statuses(result, "unhappy") == {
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
    line = plain.line_of("def _forgotten", "unhappy/ops.py")
    assert f"ops.py:{line}: not-triggered" in result.text


def test_junit_tells_an_xfail_from_a_skip_by_message_and_by_property(plain, result):
    for test in ElementTree.parse(plain.path / "junit.xml").iter("testcase"):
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


def test_widths(plain, result):
    assert "ub-overflow: needs 262144 bytes" in result.row("_double_rows")["reason"]
    alone = plain.run("-k", "_double_rows").report["gate"]
    assert alone["reasons"] == ["no kernel was measured in all its cases"]
    small = plain.run("--triton-sim-shapes=small", "-k", "_double_rows").row("_double_rows")
    assert (small["status"], small["unchecked"]) == ("estimated", 2)


def test_unowned_tests(example):
    case = example("unowned_tests").case("_softmax")
    assert (case["status"], case["shape"]) == ("estimated", {"rows": 48, "columns": 512})


def test_hooks(example, project):
    result = example("hooks")
    assert result.rules("_scale")[-1] == "small-tile"
    assert "each block reads only 256 bytes" in result.text
    badge = project.path / ".triton-sim" / "badge.txt"
    assert badge.read_text(encoding="utf-8") == "0 profiled, 1 estimated, of 1\n"


def test_the_manual_shows_the_hazards_as_they_are_reported(example):
    result = example("hazards")
    manual = (needs.CHECKOUT / "docs" / "hazards.md").read_text(encoding="utf-8")
    shown = re.findall(r"(?s)```\n(.*?)```", manual)
    assert len(shown) == len(result.failures) == 4
    for text in shown:
        assert " ".join(text.split()) in result.text
