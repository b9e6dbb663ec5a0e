import pytest
from support.trees import write

from pytest_triton_sim.discovery.imports import Project

PACKAGE = dict.fromkeys(["pkg/__init__.py", "pkg/a.py", "pkg/sub/__init__.py", "pkg/sub/b.py"], "")


def names(root, files):
    return {file.relative_to(root).as_posix() for file in files}


def imports(root, file, files, search_paths=()):
    write(root, files)
    return names(root, Project(root, search_paths).imports(root / file))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import pkg.a", "__init__ a"),
        ("import pkg.sub.b as b", "__init__ sub/__init__ sub/b"),
        ("from pkg import a, something", "__init__ a"),
        ("from pkg.sub import *", "__init__ sub/__init__"),
        ("def f():\n  try: import pkg.a\n  except E: pass", "__init__ a"),
        ("def f(): return importlib.import_module('pkg.a')", "__init__ a"),
        ("a = pytest.importorskip('pkg.a')", "__init__ a"),
        ("import os, torch, elsewhere\n'import pkg'", ""),
        ("from " + "." * 99 + " import pkg", ""),
        ("import pkg(", ""),
    ],
)
def test_forms_of_import(tmp_path, text, expected):
    found = imports(tmp_path, "tests/test_a.py", {**PACKAGE, "tests/test_a.py": text})
    assert found == {f"pkg/{name}.py" for name in expected.split()}


def test_relative_imports(tmp_path):
    files = {**PACKAGE, "pkg/sub/c.py": "from . import b\nfrom ..a import x"}
    assert imports(tmp_path, "pkg/sub/c.py", files) == set(PACKAGE)


def test_a_star_imports_the_submodules_in_all(tmp_path):
    files = {**PACKAGE, "pkg/__init__.py": "__all__ = ['a']", "t.py": "from pkg import *"}
    assert imports(tmp_path, "t.py", files) == {"pkg/__init__.py", "pkg/a.py"}


@pytest.mark.parametrize("folder", ["", "src/", "one/", "one/src/", "one/tests/"])
def test_places_where_a_module_is_found(tmp_path, folder):
    files = {f"{folder}ops.py": "", "one/tests/t.py": "import ops", "two/ops.py": ""}
    assert imports(tmp_path, "one/tests/t.py", files) == {f"{folder}ops.py"}


def test_a_sibling_wins_over_the_root_but_not_within_a_package(tmp_path):
    files = {"ops.py": "", "a/ops.py": "", "a/t.py": "import ops"}
    assert imports(tmp_path, "a/t.py", files) == {"a/ops.py"}
    assert imports(tmp_path, "a/t.py", {"a/__init__.py": ""}) == {"ops.py"}


def test_search_paths(tmp_path):
    files = {"python/ops.py": "", "t.py": "import ops"}
    assert imports(tmp_path, "t.py", files) == set()
    assert imports(tmp_path, "t.py", files, [tmp_path / "python"]) == {"python/ops.py"}


@pytest.mark.parametrize("where", ["tests/t.py", "tests/conftest.py", "conftest.py"])
@pytest.mark.parametrize("folder", ["ROOT / 'lib' / 'npu'", "f'{HERE}/../lib/npu'"])
def test_folders_put_on_sys_path(tmp_path, where, folder):
    files = {"lib/npu/ops.py": "", "lib/gpu/ops.py": "", "tests/t.py": "import ops\n"}
    files[where] = f"OPS = {folder}\nsys.path.insert(0, str(OPS))\n" + files.get(where, "")
    assert imports(tmp_path, "tests/t.py", files) == {"lib/npu/ops.py"}


def test_a_namespace_package_spread_over_folders(tmp_path):
    files = {"ns/a.py": "", "src/ns/b.py": "", "t.py": "import ns.a\nfrom ns import b"}
    assert imports(tmp_path, "t.py", files) == {"ns/a.py", "src/ns/b.py"}


def test_a_folder_named_triton_is_not_triton(tmp_path):
    files = {"ops/triton/__init__.py": "", "ops/a.py": "import triton"}
    assert imports(tmp_path, "ops/a.py", files) == set()


def test_modules_outside_the_root_are_not_local(tmp_path):
    write(tmp_path, {"lib/ops.py": ""})
    assert imports(tmp_path / "root", "t.py", {"t.py": "import ops"}, [tmp_path / "lib"]) == set()


def test_closure_crosses_cycles_and_stops_at_broken_files(tmp_path):
    files = {"t.py": "import a", "a.py": "import b, t", "b.py": "import a, c", "c.py": "import d("}
    write(tmp_path, {**files, "d.py": ""})
    found = Project(tmp_path).closure(tmp_path / "t.py")
    assert names(tmp_path, found) == {"a.py", "b.py", "c.py"}


def test_closure_ends_in_a_loop_of_links(tmp_path):
    write(tmp_path, {"p/a.py": "from .again import a, b", "p/b.py": ""})
    (tmp_path / "p/again").symlink_to(".")
    assert [file.name for file in Project(tmp_path).closure(tmp_path / "p/a.py")] == ["b.py"]


def test_answers_are_cached_and_safe_to_change(tmp_path):
    write(tmp_path, {"t.py": "import a", "a.py": ""})
    project = Project(tmp_path)
    project.closure(tmp_path / "t.py").clear()
    write(tmp_path, {"t.py": ""})
    assert project.closure(tmp_path / "t.py") == [tmp_path / "a.py"]
