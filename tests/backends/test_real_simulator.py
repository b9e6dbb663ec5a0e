"""The one test that runs the real `msprof op simulator`, wherever CANN is set up."""

import os
import shutil

import pytest
from support.fake_cann.project import Project, kernel


@pytest.mark.skipif(
    not (os.environ.get("ASCEND_HOME_PATH") and shutil.which("msprof")), reason="needs CANN"
)
@pytest.mark.parametrize("mode", ["replay", "driver"])
def test_a_kernel_is_profiled_on_its_own_lines(tmp_path_factory, mode):
    # The tool's parser hangs at one number of cores, which depends on the host.
    blocks = 3 if int(0.6 * os.cpu_count()) == 2 else 2
    test = f"""
        def test_double():
            source = torch.ones({blocks} * 256).npu()
            double_it[({blocks},)](source, torch.empty_like(source), BLOCK=256)
    """
    project = Project(tmp_path_factory)
    project.write("test_op.py", kernel("double_it"), test)

    run = project.run("--triton-sim-backend=msprof", f"--triton-sim-mode={mode}")

    case, first = run.case("double_it"), run.row("double_it")["line"]
    assert case["evidence"] == "simulator"
    assert not any("driver mode" in note for note in case["notes"])
    assert case["cycles"] > 0
    assert case["vector"]["pipes"]["MTE2"]["work_share"] > 0
    assert first + 2 in {line["line"] for line in case["hot_lines"]}
