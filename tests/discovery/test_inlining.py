import pytest
from support.trees import discover

HELPER = "import triton\nimport triton.language as tl\n@triton.jit\ndef helper(x): ...\n"
CALLED = HELPER + "@triton.jit\ndef k(x): helper(x)\n"


def inlined(root, files, only=None):
    return [kernel.id for kernel in discover(root, files, only).kernels if kernel.inlined]


@pytest.mark.parametrize(
    "text",
    [
        "@triton.jit\ndef k(x): helper(x)",
        "@triton.jit\ndef k(x): tl.reduce(x, 0, helper)",
        "@triton.jit\ndef k(x): tl.associative_scan(x, 0, combine_fn=helper)",
        "short = helper if NEW else tl.exp\n@triton.jit\ndef k(x): short(x)",
        "def k(x): helper(x)\nfast = triton.jit(k)",
        "def make():\n  @triton.jit\n  def k(x): helper(x)\n  return k",
        "saved = helper\n@triton.jit\ndef k(x): saved(x)\ndef helper(): ...\ndef run(): helper()",
    ],
)
def test_uses_by_jit_code(tmp_path, text):
    assert inlined(tmp_path, {"a.py": HELPER + text}) == ["a.py::helper"]


@pytest.mark.parametrize(
    "text",
    [
        "helper[(1,)](x)",
        "def run(): helper.warmup(x, grid=(1,))",
        "def run(): launch(helper)",
        "def run(): k[(1,)](ACTIVATION=helper)",
        "def run():\n  chosen = helper if small else k\n  chosen[(1,)]()",
        "def run(kernel=helper): ...",
        "def run(): return [helper for helper in ()], lambda: helper[(1,)]()",
        "TABLE = {'a': helper}",
        "saved = helper\ndef helper(): saved[(1,)]()",
        "tuned = triton.autotune([], key=[])(helper)",
        "other_project.kernel = helper",
        "class Op:\n  kernel = helper",
    ],
)
def test_host_code_names_it(tmp_path, text):
    assert inlined(tmp_path, {"a.py": CALLED + text}) == []


@pytest.mark.parametrize(
    "text",
    [
        "__all__ = ['helper']",
        "# helper[grid]\n'helper[grid]'",
        "def run(helper): helper()",
        "def run():\n  helper = 1\n  return lambda: helper",
        "def run(x): x.helper(helper=1)",
        "def run():\n  from elsewhere import helper\n  helper()",
    ],
)
def test_what_only_looks_like_naming(tmp_path, text):
    assert inlined(tmp_path, {"a.py": CALLED + text}) == ["a.py::helper"]


def test_unused_and_merely_recursive_functions_are_not_inlined(tmp_path):
    assert inlined(tmp_path, {"a.py": HELPER + "@triton.jit\ndef k(x): k(x)"}) == []


def test_a_helper_made_by_calling_jit(tmp_path):
    text = "import triton\ndef f(x): ...\nfast = triton.jit(f)\n@triton.jit\ndef k(x): fast(x)\n"
    assert inlined(tmp_path, {"a.py": text}) == ["a.py::f"]
    assert inlined(tmp_path, {"a.py": text + "fast[(1,)]()"}) == []


def test_methods(tmp_path):
    text = """
        import triton
        class Tile:
            @triton.jit
            def load(self): ...
            @triton.jit
            def kernel(tile): tile.load(); Tile.both()
            @triton.jit
            def both(): ...
            def run(self): self.both[(1,)]()
    """
    unrelated = "def f(file): file.load()"
    assert inlined(tmp_path, {"a.py": text, "b.py": unrelated}) == ["a.py::load"]


@pytest.mark.parametrize("only", [None, "ops/a.py"])
@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("from ops.a import helper", "helper"),
        ("from ops.a import helper as h", "h"),
        ("from ops.a import *", "helper"),
        ("from ops import a", "a.helper"),
        ("import ops.a", "getattr(ops.a, 'helper')"),
        ("from ops import renamed", "renamed"),
        ("import api", "api.again"),
    ],
)
def test_uses_in_other_modules(tmp_path, only, header, name):
    files = {
        "ops/a.py": HELPER,
        "ops/__init__.py": "from .a import helper as renamed",
        "api.py": "import ops\nagain = ops.renamed",
        "caller.py": f"import triton\n{header}\n@triton.jit\ndef k(x): {name}(x)",
    }
    assert inlined(tmp_path, files, only) == ["ops/a.py::helper"]
    assert inlined(tmp_path, {"host.py": f"{header}\ndef run(): {name}[(1,)]()"}, only) == []


def test_one_name_in_several_modules(tmp_path):
    files = {"a.py": CALLED, "b.py": CALLED, "c.py": HELPER, "t.py": "import b\nb.helper[(1,)]()"}
    assert inlined(tmp_path, files) == ["a.py::helper"]
