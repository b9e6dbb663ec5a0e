import json

import pytest
from support import needs

CONFTEST = """
import json, os, pathlib, sys
from pytest_triton_sim.system import process

def pytest_collection_finish():
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    child = json.loads(process.run([sys.executable, "-c", show], timeout=60).output)
    pathlib.Path("seen.json").write_text(json.dumps([dict(os.environ), child]))
"""


@needs.compiler
@pytest.mark.parametrize("workers", ["0", "1"])
def test_its_variables_do_not_reach_children(pytester, monkeypatch, workers):
    monkeypatch.setenv("PYTORCH_JIT", "1")
    monkeypatch.delenv("TORCH_DEVICE_BACKEND_AUTOLOAD", raising=False)
    pytester.makeconftest(CONFTEST)
    pytester.runpytest_subprocess("--triton-sim", "--triton-sim-backend=offline", "-n", workers)
    own, child = json.loads((pytester.path / "seen.json").read_bytes())
    assert (own["PYTORCH_JIT"], own["TORCH_DEVICE_BACKEND_AUTOLOAD"]) == ("0", "0")
    assert (child["PYTORCH_JIT"], child.get("TORCH_DEVICE_BACKEND_AUTOLOAD")) == ("1", None)
