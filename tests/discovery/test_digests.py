"""A definition's hash changes with what its code does, and with nothing else."""

import pytest
from support.trees import write

from pytest_triton_sim.discovery.digests import CodeDigests
from pytest_triton_sim.discovery.imports import Project

FILES = {
    "lib/__init__.py": "from .sizes import *\n",
    "lib/sizes.py": """
        import json
        LIMIT = 4096
        TABLE = {}
        TABLE["wide"] = 8
        def register(name, size):
            TABLE[name] = size
        register("tall", 16)
        STEP = 32
        def tile(n, STEP=STEP):
            most = min(n, LIMIT, STEP, load("tables", "far.json"))
            return most * TABLE["wide"] * json.load(open("tuned.json"))["factor"]
        def unused():
            return 1
    """,
    "lib/tuned.json": '{"factor": 1}\n',
    "tables/far.json": "[512]",
    "ops.py": """
        import lib
        lib.LIMIT = 256
        from math import ceil
        OTHER = 1
        class Base:
            def size(self, n):
                return lib.tile(n)
        class Op(Base):
            def run(self, rows):
                count = ceil(rows / 2)
                return self.size(count)
        if __name__ == "__main__":
            Op().run(64)
    """,
}


def digest(root, old="", new="", name="Op"):
    """The hash of a class in ops.py, after a replacement in every file."""
    assert any(old in text for text in FILES.values())
    write(root, {path: text.replace(old, new) for path, text in FILES.items()})
    return CodeDigests(Project(root)).of_definitions((f"ops.py::{name}",))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("rows / 2", "rows / 4"),
        ("lib.tile(n)", "lib.tile(n + 1)"),
        ("LIMIT = 4096", "LIMIT = 64"),
        ("LIMIT = 4096", "LIMIT = 4096\n        LIMIT //= 2"),
        ('["wide"] = 8', '["wide"] = 1'),
        ("TABLE = {}", "TABLE = {}\n        TABLE.update(narrow=1)"),
        ('"factor": 1', '"factor": 2'),
        ("[512]", "[64]"),
        ('"tall", 16', '"tall", 1'),
        ("STEP = 32", "STEP = 1"),
        ("lib.LIMIT = 256", "lib.LIMIT = 1"),
        ("import ceil", "import floor as ceil"),
        ("self.size(count)", "self.size(rows)"),
    ],
)
def test_it_changes_with_any_code_or_data_that_the_definition_uses(tmp_path, old, new):
    assert digest(tmp_path) != digest(tmp_path, old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("count", "halves"),
        ("TABLE", "SIZES"),
        ("Base", "Parent"),
        ("rows / 2)", "\n                    rows / 2)  # Rounded up."),
        ("class Op(Base):", 'class Op(Base):\n            """An operator."""'),
        ("OTHER = 1", "OTHER = 2"),
        ("return 1", "return 2"),
        ("run(64)", "run(128)"),
        ('{"factor": 1}', '{\r\n  "factor": 1\r\n}'),
    ],
)
def test_it_ignores_names_comments_layout_and_neighbours(tmp_path, old, new):
    assert digest(tmp_path) == digest(tmp_path, old, new)


def test_a_renamed_definition_is_gone_and_keeps_its_hash_under_the_new_name(tmp_path):
    assert digest(tmp_path, "Op", "Operator") is None
    assert digest(tmp_path, "Op", "Operator", name="Operator") == digest(tmp_path)


def test_modules_that_import_each_other_are_followed_once(tmp_path):
    write(tmp_path, {"a.py": "from b import *\ndef f(): return g()", "b.py": "from a import *"})
    assert CodeDigests(Project(tmp_path)).of_definitions(("a.py::f",))
