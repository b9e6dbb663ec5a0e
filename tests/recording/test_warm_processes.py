"""Drivers share their imports and nothing else, and are not started in vain."""

from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def write_files(project, names, start=""):
    project.ops(*map(scale, names))
    for name in names:
        project.tests(start, driver(name), name=f"test_{name}.py")


def test_conftests_are_imported_once_and_no_file_sees_what_another_did(project):
    write_files(project, "abc", "torch.seen = getattr(torch, 'seen', 0) + 1")
    for name in "abc":
        project.edit(f"test_{name}.py", "256", "256 * torch.seen")
    project.edit(
        "test_b.py",
        "def test_b",
        "def test_crash(): ops.b and __import__('os').abort()\ndef test_b",
    )
    project.write("conftest.py", "open('NOTES/imports', 'a').write('.')")
    result = project.run()
    assert [result.case(f"_{name}")["tensors"]["X"]["shape"] for name in "abc"] == [[256]] * 3
    assert [each["id"] for each in result.report["drivers"]["failed"]] == ["test_b.py::test_crash"]
    assert (project.notes / "imports").read_text() == ".."  # By pytest itself, and for the drivers.


def test_a_conftest_with_a_thread_or_an_open_file_is_not_forked(project):
    write_files(project, "ab", "from conftest import pool, sizes")
    for name in "ab":
        project.edit(
            f"test_{name}.py", "256", "pool.submit(lambda: int(sizes.readline())).result()"
        )
    project.write("sizes.txt", "100\n200\n")
    project.write(
        "conftest.py",
        """
        from concurrent.futures import ThreadPoolExecutor
        pool, sizes = ThreadPoolExecutor(1), open("sizes.txt")
        pool.submit(int).result()
    """,
    )
    result = project.run("--triton-sim-timeout=30")
    assert [result.case(f"_{name}")["tensors"]["X"]["shape"] for name in "ab"] == [[100]] * 2


def test_a_module_that_file_after_file_misses_is_named_once_and_stops_the_rest(project):
    write_files(project, "abcdef", "import engine")
    project.write("engine.py", "open('NOTES/starts', 'a').write('.')\nimport no_such_runtime")
    project.tests(driver("f"), name="test_f.py")
    result = project.run()
    assert (project.notes / "starts").read_text() == "..."
    assert list(result.statuses.values()) == ["failed"] * 5 + ["estimated"]
    assert {each["missing_module"] for each in result.report["drivers"]["failed"]} == {
        "no_such_runtime"
    }
    assert "no_such_runtime stops 5 drivers" in result.text
    assert result.text.count("--triton-sim-stub=no_such_runtime") == 1
    assert set(project.run("--triton-sim-stub=no_such_runtime").statuses.values()) == {"estimated"}


def test_a_file_that_supplies_the_missing_module_itself_still_runs(project):
    write_files(project, "abcd", "import no_such_runtime")
    project.edit(
        "test_d.py", "import no", "import sys; sys.modules['no_such_runtime'] = sys\nimport no"
    )
    assert list(project.run().statuses.values()) == ["failed"] * 3 + ["estimated"]
