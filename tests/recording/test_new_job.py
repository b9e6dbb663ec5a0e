"""A recording outlives its job: a new checkout, packages installed again, and other variables."""

import shutil

import pytest
from support import needs
from support.project import SharedProject, scale
from support.recorder import Recorder

pytestmark = needs.compiler

#: For each way to go through the environment: code that gives 100, and 200 with `LIB_B` set.
SCANS = {
    "by_prefix": "len({k: v for k, v in os.environ.items() if k.startswith('LIB_')})",
    "by_named_prefix": "sum(1 for name in sorted(os.environ) if name.startswith(PREFIX))",
    "in_a_loop": "loop()",
    "by_pattern": "sum(1 for k in os.environ if k.startswith('NONE_') or re.match('LIB_', k))",
    "of_a_copy": "len([k for k in os.environ.copy() if 'LIB_' == k[:4]])",
    "with_else": "otherwise()",
    "twice_on_a_line": "len([k for k in os.environ if k.startswith('NONE_')] + every(os.environ))",
    "by_changing_prefix": "changing()",
}
LIBRARY = """
    import os, re
    PREFIX = "LIB_"

    def every(names):
        return [name for name in names if name[:4] == "LIB_"]

    def loop():
        found = []
        for name, value in os.environ.items():
            if name.startswith(("LIB_", "OTHER_")):
                found.append(value)
        return len(found)

    def otherwise():
        count = 0
        for name in os.environ:
            if name.startswith("NONE_"):
                pass
            else:
                count += name[:4] == "LIB_"
        return count

    def changing():
        prefix, count = "HOME", 0
        for name in sorted(os.environ):
            if name.startswith(prefix):
                count += name != "HOME"
                prefix = "LIB_"
        return count
"""


@pytest.fixture
def project(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale())
    (packages := project.notes / "site-packages").mkdir()
    project.env["PYTHONPATH"] += f":{packages}"
    return project


def write_driver(project, name, code):
    body = f"def test_it():\n    {code}\n    ops.scale(torch.ones(n).npu())"
    project.tests("import os, ops", body, name=f"test_{name}.py")


def copy_anew(folder):
    old = folder.rename(folder.with_name(f"{folder.name}-old"))
    shutil.copytree(old, folder, copy_function=shutil.copyfile)
    shutil.rmtree(old)


def restored_sizes(project, names):
    """The size that each driver's cached recording has, or None if it has to run again."""
    with Recorder(project, cached=True) as session:
        found = {name: session.restore(session.job(f"test_{name}.py")) for name in names}
    return {name: each and each.shape("it")[0] for name, each in found.items()}


def test_a_scan_of_the_environment_depends_on_what_it_can_pick(project):
    project.env |= {"LIB_A": "", "JOB": "1", "BUILD_NUMBER": "1", "CI": "", "COLUMNS": "80"}
    for name, code in SCANS.items():
        project.write(project.notes / f"site-packages/{name}.py", LIBRARY, f"N = 100 * {code}")
        write_driver(project, name, f"from {name} import N as n")
    with Recorder(project, cached=True) as session:
        assert {session.record(f"test_{name}.py").shape("it")[0] for name in SCANS} == {100}

    project.env |= {"JOB": "2", "BUILD_NUMBER": "2", "NEW": "", "COLUMNS": "200"}
    kept = [name for name, size in restored_sizes(project, SCANS).items() if size]
    assert kept == ["by_prefix", "by_named_prefix", "in_a_loop"]
    project.env["LIB_B"] = ""
    assert restored_sizes(project, SCANS) == dict.fromkeys(SCANS)


def test_the_same_files_made_anew_are_no_change(project):
    packages, temporary = project.notes / "site-packages", project.notes / "made-in-tmp"
    library = project.write(
        packages / "library/__init__.py",
        "import os",
        "N = 100 * sum(entry.name.endswith('.py') for entry in os.scandir(__path__[0]))",
    )
    temporary.mkdir()
    make = f"os.makedirs({str(temporary)!r}, exist_ok=True)"
    write_driver(project, "library", f"{make}; from library import N as n")
    with Recorder(project, cached=True) as session:
        session.record("test_library.py")

    for folder in (packages, project.path):
        copy_anew(folder)
    temporary.rmdir()
    assert restored_sizes(project, ["library"]) == {"library": 100}
    library.write_text(library.read_text().replace("100", "200"))
    assert restored_sizes(project, ["library"]) == {"library": None}
