"""Which files are candidates to launch a kernel, judged without running any."""

import ast
from collections import Counter
from pathlib import Path

import pytest
from support.trees import KERNEL, write

from pytest_triton_sim.discovery.drivers import Eligible, plan
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.sources import python_files

OPS = KERNEL + "def run(): k[1]()\n"
TEST = "from ops import run\ndef test_a(): run()\n"


def plan_of(root, sources):
    write(root, sources)
    files, project = python_files([root]), Project(root)
    kernels = find_kernels(files, project).kernels
    tests = frozenset(file for file in files if file.name.startswith("test_"))
    eligible = Eligible(tests, frozenset(files) - tests, frozenset())
    return plan(kernels, files, eligible, project)


def candidates(root, sources):
    """The candidates of the only kernel, as (file name, kind, owners)."""
    (found,) = plan_of(root, sources).candidates.values()
    return [(Path(each.file).name, each.kind, each.owners) for each in found]


def test_each_file_is_read_and_parsed_once(tmp_path, monkeypatch):
    write(tmp_path, {"ops.py": OPS, "test_ops.py": TEST})
    opened, parsed, real_open, real_parse = Counter(), [], Path.open, ast.parse
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda p, *a: opened.update([p.name]) or real_open(p, *a))
        patch.setattr(ast, "parse", lambda source: parsed.append(source) or real_parse(source))
        assert candidates(tmp_path, {}) == [("test_ops.py", "test", ("test_a",))]
    assert (opened, len(parsed)) == ({"ops.py": 1, "test_ops.py": 1}, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "shift_jis"])
def test_names_outside_ascii_are_followed_in_any_encoding(tmp_path, encoding):
    test = f"# coding: {encoding}\nimport sys\nsys.path.append('算子')\n{TEST}"
    sources = {
        "算子/ops.py": OPS.replace("run", "表示"),
        "test_ops.py": test.replace("run", "表示").encode(encoding),
    }
    assert candidates(tmp_path, sources) == [("test_ops.py", "test", ("test_a",))]


@pytest.mark.parametrize(
    ("code", "is_script"),
    [
        ("if ready:\n    run()", True),
        ("if __name__ == '__main__':\n    bench(run)", True),
        ("op = run", False),
        ("op = lambda: run()", False),
    ],
)
def test_a_script_is_what_top_level_code_calls(tmp_path, code, is_script):
    found = candidates(tmp_path, {"ops.py": OPS + code})
    assert found == ([("ops.py", "script", ("<script>",))] if is_script else [])


def test_a_test_first_seen_through_a_link_keeps_its_own_name(tmp_path):
    write(tmp_path, {"ops.py": "from alias import *\n" + OPS, "test_ops.py": TEST})
    (tmp_path / "alias.py").symlink_to("test_ops.py")
    assert candidates(tmp_path, {}) == [("test_ops.py", "test", ("test_a",))]


def test_namesakes_in_torch_and_of_the_marker_make_no_file_a_driver(tmp_path):
    sources = {
        "ops.py": KERNEL.replace("def k", "def argsort") + "def triton_sum(): pass",
        "api.py": "import ops",
        "test_ops.py": "import api, torch\ndef test_it(): torch.argsort(torch.ones(2))",
    }
    found = plan_of(tmp_path, sources)
    (only_imports_it,) = found.candidates["ops.py::argsort"]
    assert (only_imports_it.distance, found.marked) == (None, ())


def test_a_name_like_the_kernels_ranks_a_file_up_and_a_benchmark_ranks_down(tmp_path):
    near = "from softmax import run\ndef test_a(): run()\n"
    sources = {
        "softmax.py": OPS + "def layer(): run()\n",
        "bench/test_a.py": near,
        "test_other.py": near,
        "test_softmax.py": near.replace("run", "layer"),
    }
    names = [name for name, _, _ in candidates(tmp_path, sources)]
    assert names == ["test_softmax.py", "test_other.py", "test_a.py"]


def test_a_file_named_as_the_kernels_ranks_above_one_named_after_a_part(tmp_path):
    test = TEST.replace("ops", "log_softmax")
    sources = {"log_softmax.py": OPS, "test_log.py": test, "test_log_softmax.py": test}
    assert candidates(tmp_path, sources)[0][0] == "test_log_softmax.py"


@pytest.mark.parametrize(("others", "expected"), [(0, 2), (8, 1)])
def test_a_table_of_all_operators_does_not_make_every_test_a_driver(tmp_path, others, expected):
    entries = ", ".join(f"op{number}" for number in range(300))
    test = "import api\ndef test_a(): api.enable()\n"
    sources = {
        "cummin.py": OPS,
        "api.py": f"from cummin import run\nALL = ({entries}, run)\ndef enable(): ALL",
        "test_cummin.py": test,
        "test_ge.py": test,
        **{f"test_other{number}.py": test for number in range(others)},
    }
    found = candidates(tmp_path, sources)
    assert [name for name, _, _ in found] == ["test_cummin.py", "test_ge.py"][:expected]


def far_from_the_kernel(ending):
    """A module in which `step5` is six names from the kernel."""
    steps = "".join(f"def step{number + 1}(): step{number}()\n" for number in range(5))
    return OPS + "def step0(): run()\n" + steps + ending


@pytest.mark.parametrize(("module", "leading"), [("serve", ("test_a",)), ("tokenize_text", ())])
def test_a_long_chain_leads_only_from_a_test_that_imports_its_start(tmp_path, module, leading):
    sources = {
        "ops.py": far_from_the_kernel(""),
        "serve.py": "from ops import step5\ndef main(): step5()",
        "tokenize_text.py": "import ops\ndef main(): ...",
        "test_a.py": f"from {module} import main\ndef test_a(): main()",
    }
    ((found,),) = plan_of(tmp_path, sources).candidates.values()
    assert found.leading == leading


def test_a_long_chain_leads_from_a_name_that_means_nothing_else(tmp_path):
    sources = {
        "ops.py": far_from_the_kernel(""),
        "test_a.py": "import importlib\ndef test_a(): importlib.import_module('ops').step5()",
    }
    ((found,),) = plan_of(tmp_path, sources).candidates.values()
    assert found.leading == ("test_a",)


def test_a_long_chain_leads_through_a_back_end_that_nothing_imports(tmp_path):
    sources = {
        "npu.py": far_from_the_kernel("class Fast(Norm):\n    def forward(self): step5()"),
        "api.py": "import importlib\nclass Norm: ...",
        "test_a.py": "from api import Norm\ndef test_a(): Norm()",
    }
    ((found,),) = plan_of(tmp_path, sources).candidates.values()
    assert found.leading == ("test_a",)


@pytest.mark.parametrize(("member", "is_helper"), [("masks", True), ("AutoModel", False)])
def test_a_subpackage_is_not_taken_for_the_library_that_it_patches(tmp_path, member, is_helper):
    sources = {
        "ops.py": f"from transformers import {member}\n{OPS}",
        "lib/__init__.py": "",
        "lib/transformers/__init__.py": "",
        "lib/transformers/masks.py": "",
        "test_ops.py": f"from transformers import masks\n{TEST}",
    }
    (helpers,) = plan_of(tmp_path, sources).helpers.values()
    assert ("transformers" in helpers) == is_helper
