"""The scripts of the example CI pipelines, on the real compiler."""

import http.server
import shutil
import subprocess
import threading

import pytest
import yaml
from support import needs
from support.project import SharedProject

PIPELINES = needs.CHECKOUT / "conftest_examples" / "ci"
KERNEL = """
    @triton.jit
    def add_bias(X, Bias, Out, N: tl.constexpr):
        columns = tl.arange(0, N)
        offsets = tl.program_id(0) * N + columns
        bias = tl.load(Bias + {})
        tl.store(Out + offsets, tl.load(X + offsets) + bias)

    if __name__ == "__main__":
        x, bias = torch.randn(48, 1024).npu(), torch.randn(1024).npu()
        add_bias[(48,)](x, bias, torch.empty_like(x), 1024)
"""


def pipeline(name):
    return yaml.safe_load((PIPELINES / name).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A pull request that slows a kernel and adds an untested one. main.json is from before."""
    project = SharedProject(tmp_path_factory)
    project.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "1"
    project.ops(KERNEL.format("columns"), name="bias.py")
    assert project.run("--triton-sim-report=json:main.json").ret == 0
    project.ops(KERNEL.format("tl.minimum(columns, N - 2)"), name="bias.py")
    project.ops("@triton.jit\ndef untested(X):\n    tl.store(X, 0)", name="new.py")
    return project


@needs.compiler
def test_github_fails_a_slower_kernel_and_an_untested_one_whatever_the_coverage(project):
    workflow = pipeline("github-actions.yml")
    steps = {step.get("name"): step.get("run") for step in workflow["jobs"]["offline"]["steps"]}
    summary = project.path / "summary.md"
    variables = workflow["env"] | {"FAIL_UNDER": 0, "GITHUB_STEP_SUMMARY": summary}
    shutil.copy(project.path / "main.json", project.path / "baseline.json")
    gate = project.bash(steps["Gate"], **variables)
    gate.assert_outcomes(failed=2)
    assert (gate.ret, "fail-on=new-unmeasured" in gate.stdout.str()) == (1, True)
    assert "the bottleneck moved" in project.bash(steps["Summarize"], **variables).stdout.str()
    assert "over the baseline's" in summary.read_text(encoding="utf-8")


@needs.compiler
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [(200, 1, "the bottleneck moved"), (404, 0, "No baseline"), (500, 1, "HTTP 500")],
)
def test_gitlab_fetches_its_baseline(project, answer, status, said):
    class Artifacts(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answer)
            self.end_headers()
            self.wfile.write((project.path / "main.json").read_bytes() if answer == 200 else b"no")

    jobs = pipeline("gitlab-ci.yml")
    with http.server.HTTPServer(("127.0.0.1", 0), Artifacts) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        result = project.bash(
            "\n".join(jobs[".triton-sim"]["script"]),
            **jobs["variables"] | {"FAIL_UNDER": 0},
            **jobs["triton-sim-offline"]["variables"],
            CI_API_V4_URL=f"http://127.0.0.1:{server.server_port}",
            CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main",
            CI_JOB_TOKEN="none",
            no_proxy="127.0.0.1",
        )
    assert (result.ret, said in result.stdout.str()) == (status, True)


@pytest.fixture
def arguments_of(tmp_path_factory):
    """Runs a pipeline's script with programs that only print their arguments."""
    project = SharedProject(tmp_path_factory)

    def run(script, **variables):
        programs = 'pytest() { echo "$@"; }; python() { echo "$@"; }\n'
        return project.bash(programs + script, **variables).stdout.str().split()

    return run


@pytest.mark.parametrize("has_label", [False, True])
def test_both_pipelines_check_all_variants_and_a_label_allows_uncompared(arguments_of, has_label):
    workflow, jobs = pipeline("github-actions.yml"), pipeline("gitlab-ci.yml")
    (gate,) = (step for step in workflow["jobs"]["offline"]["steps"] if step.get("name") == "Gate")
    github = arguments_of(
        gate["run"], **workflow["env"] | {"ALLOW_UNCOMPARED": str(has_label).lower()}
    )
    gitlab = arguments_of(
        "\n".join(jobs[".triton-sim"]["script"]),
        **jobs["variables"] | jobs["triton-sim-offline"]["variables"],
        CI_MERGE_REQUEST_LABELS="bug,allow-uncompared" if has_label else "never-allow-uncompared",
    )
    for arguments in (github, gitlab):
        assert "--triton-sim-shapes=all" in arguments
        assert ("--triton-sim-allow=uncompared" in arguments) == has_label


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", PIPELINES / "github-actions.yml"], check=True)
