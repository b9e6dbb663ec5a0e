"""The manual's worked loop and the CI pipelines' own scripts, on the real compiler."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml
from support import needs, schema

MANUAL = (needs.CHECKOUT / "docs" / "reports.md").read_text(encoding="utf-8")
LOOP = MANUAL.partition("### Measure, change one thing")[2].partition("\n### ")[0]
(SLOW,) = re.findall(r"```python\n(.*?)```", LOOP, re.DOTALL)
FAST = SLOW.replace("offsets % N", "columns")
PIPELINES = needs.CHECKOUT / "conftest_examples" / "ci"


def pipeline(name):
    return yaml.safe_load((PIPELINES / name).read_text(encoding="utf-8"))


def bash(folder, kernel, script, **variables):
    (folder / "bias.py").write_text(kernel, encoding="utf-8")
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTEST_ADDOPTS": "--triton-sim-backend=offline",
        "PYTEST_XDIST_AUTO_NUM_WORKERS": "1",
        **{name: str(value) for name, value in variables.items()},
    }
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", check=False
    )


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    first, second = re.findall(r"```sh\n(.*?)```", LOOP, re.DOTALL)
    return folder, bash(folder, SLOW, first), bash(folder, FAST, second)


@needs.compiler
def test_the_worked_loop(loop):
    folder, before, after = loop
    assert (before.returncode, after.returncode) == (0, 0), before.stdout + after.stdout
    assert "suspected scalar-lowering at line 10" in before.stdout
    assert re.search(
        r"moved\s+from suspected scalar-lowering.*\s+to +suspected program-overhead", after.stdout
    )
    assert re.search(r"down ~[\d,]+ +Vector +bias.py:10 gone .* offsets % N", after.stdout)
    schema.validate(json.loads((folder / "new.json").read_bytes()))


@needs.compiler
def test_github_fails_a_pull_request_that_is_slower(loop, tmp_path):
    workflow = pipeline("github-actions.yml")
    steps = {step.get("name"): step.get("run") for step in workflow["jobs"]["offline"]["steps"]}
    variables = {**workflow["env"], "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}
    shutil.copy(loop[0] / "new.json", tmp_path / "baseline.json")
    assert bash(tmp_path, SLOW, steps["Gate"], **variables).returncode == 1
    assert "the bottleneck moved" in bash(tmp_path, SLOW, steps["Summarize"], **variables).stdout
    assert "over the baseline's" in (tmp_path / "summary.md").read_text(encoding="utf-8")


@needs.compiler
def test_github_refuses_a_new_kernel_without_a_test_whatever_the_coverage(loop, tmp_path):
    workflow = pipeline("github-actions.yml")
    steps = {step.get("name"): step.get("run") for step in workflow["jobs"]["offline"]["steps"]}
    shutil.copy(loop[0] / "new.json", tmp_path / "baseline.json")
    untested = f"{FAST}\n@triton.jit\ndef untested(X):\n    tl.store(X, 0)\n"
    result = bash(tmp_path, untested, steps["Gate"], **{**workflow["env"], "FAIL_UNDER": 0})
    assert (result.returncode, "fail-on=new-unmeasured" in result.stdout) == (1, True)


@needs.compiler
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [(200, 1, "the bottleneck moved"), (404, 0, "No baseline"), (500, 1, "HTTP 500")],
)
def test_gitlab_fetches_its_baseline(loop, tmp_path, answer, status, said):
    class Artifacts(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answer)
            self.end_headers()
            self.wfile.write((loop[0] / "new.json").read_bytes() if answer == 200 else b"no")

    jobs = pipeline("gitlab-ci.yml")
    with http.server.HTTPServer(("127.0.0.1", 0), Artifacts) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        result = bash(
            tmp_path,
            SLOW,
            "\n".join(jobs[".triton-sim"]["script"]),
            **jobs["variables"],
            **jobs["triton-sim-offline"]["variables"],
            CI_API_V4_URL=f"http://127.0.0.1:{server.server_port}",
            CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main",
            CI_JOB_TOKEN="none",
            no_proxy="127.0.0.1",
        )
    assert (result.returncode, said in result.stdout) == (status, True), result.stdout


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", PIPELINES / "github-actions.yml"], check=True)
