"""Drivers share their imports and nothing else, and are not started in vain."""

import pytest
from support import needs
from support.project import SharedProject, driver, scale
from support.recorder import Recorder

pytestmark = needs.compiler


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale())
    with Recorder(project) as recorder:
        yield recorder


def record(recorder, file, start, size=256):
    recorder.project.tests(start, driver("scale", size=size), name=file)
    return recorder.record(file)


def test_conftests_are_imported_once_and_no_file_sees_what_another_did(recorder):
    recorder.project.write("once/conftest.py", "open('NOTES/imports', 'a').write('.')")
    count = "torch.seen = getattr(torch, 'seen', 0) + 1"
    crash = f"{count}\ndef test_crash(): __import__('os').abort()"
    files = [
        record(recorder, f"once/test_{name}.py", start, "256 * torch.seen")
        for name, start in {"a": count, "b": crash, "c": count}.items()
    ]
    assert [each.shape("scale") for each in files] == [[256]] * 3
    assert [id for each in files for id in each.failures] == ["once/test_b.py::test_crash"]
    assert (recorder.project.notes / "imports").read_text() == "."


def test_a_conftest_with_a_thread_or_an_open_file_is_not_forked(recorder):
    recorder.project.write("sizes.txt", "100\n200\n")
    recorder.project.write(
        "threads/conftest.py",
        """
        from concurrent.futures import ThreadPoolExecutor
        pool, sizes = ThreadPoolExecutor(1), open("sizes.txt")
        pool.submit(int).result()
    """,
    )
    start, size = (
        "from conftest import pool, sizes",
        "pool.submit(lambda: int(next(sizes))).result()",
    )
    for name in "ab":
        assert record(recorder, f"threads/test_{name}.py", start, size).shape("scale") == [100]


def test_a_file_that_supplies_the_missing_module_itself_still_runs(recorder):
    for name in "abc":
        (run,) = record(recorder, f"test_{name}.py", "import no_such_runtime").journal.runs
        assert run.ending.missing[0] == "no_such_runtime"
    supplying = "import sys; sys.modules['no_such_runtime'] = sys\nimport no_such_runtime"
    assert record(recorder, "test_d.py", supplying).shape("scale") == [256]


def test_a_module_that_file_after_file_misses_is_named_once_and_stops_the_rest(project):
    project.ops(*map(scale, "abcdef"))
    for name in "abcde":
        project.tests("import engine", driver(name), name=f"test_{name}.py")
    project.write("engine.py", "open('NOTES/starts', 'a').write('.')\nimport no_such_runtime")
    project.tests("import also_missing", driver("f"), name="test_f.py")
    result = project.run("--triton-sim-stub=also_missing")
    assert (project.notes / "starts").read_text() == "..."
    assert list(result.statuses.values()) == ["failed"] * 5 + ["estimated"]
    assert {each["missing_module"] for each in result.report["drivers"]["failed"]} == {
        "no_such_runtime"
    }
    assert "no_such_runtime stops 5 drivers" in result.text
    assert result.text.count("--triton-sim-stub=no_such_runtime") == 1


def test_deferred_work_does_not_import_torchs_compiler(recorder):
    large = "def test_large(): torch.randn(4096, 4096, device='npu').exp() * 2"
    size = "(512 if 'torch._dynamo' in __import__('sys').modules else 256)"
    test = f"def test_scale(): test_large(); ops.scale(torch.ones({size}).npu())"
    recorder.project.tests("import ops", large, test, name="test_deferred.py")
    assert recorder.record("test_deferred.py").shape("scale") == [256]
