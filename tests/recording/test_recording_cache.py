"""A recording is used again only while all that its driver read is as it was."""

import os
import random
import sqlite3
from dataclasses import replace

import pytest
from support import needs
from support.project import SharedProject, scale
from support.recorder import Recorder

pytestmark = needs.compiler

#: For each way to learn a size: the code that does, and gives 100 at first and 200 in the end.
READS = {
    "constant": "import sizes; n = sizes.N",
    "lazy_import": "n = __import__('import' + 'lib').import_module('la' + 'te').N",
    "data_file": "n = int(open('size.txt').read())",
    "same_stamp": "n = int(pathlib.Path('stamped.txt').read_text())",
    "outside": "n = int(open(os.environ['OUTSIDE']).read())",
    "numpy_file": "import numpy; n = int(numpy.loadtxt('array.txt'))",
    "torch_file": "n = int(torch.load('weights.pt'))",
    "native_read": "n = int(torch.from_file('raw.bin', size=1, dtype=torch.uint8))",
    "c_library": "n = libc.getc(ctypes.c_void_p(libc.fopen(b'far/letter', b'r')))",
    "c_look": "n = 100 if libc.access(b'c-flag', 0) else 200",
    "c_listing": "n = 100 if libc.glob(b'made/*', 0, None, (ctypes.c_char * 99)()) else 200",
    "own_appending": "open('log.txt', 'a').write('xx'); n = 50 * os.path.getsize('log.txt')",
    "own_moving": "os.rename('moved.txt', 'here.txt'); n = int(open('here.txt').read())",
    "new_file": "n = 200 if os.path.exists('flag') else 100",
    "pytests_path": "n = 200 if py.path.local('flag').exists() else 100",
    "named_pytest": "n = 100 * len(os.listdir('samples'))",
    "deleted_variable": "n = 200 if is_deleted('NEW_SIZE') else 100",
    "file_size": "n = os.path.getsize('padding')",
    "listing": "n = 100 * len(list(pathlib.Path('samples').glob('*')))",
    "link": "n = int(open('current').read())",
    "variable": "n = int(os.environ['SIZE'])",
    "new_variable": "n = int(os.getenv('NEW_SIZE', 100))",
    "all_variables": "n = 100 * sum(name.startswith('PART_') for name in os.environ)",
    "new_module": "n = 200 if importlib.util.find_spec('optional') else 100",
    "shadowed": "sys.path += ['first', 'second']; import twin; n = twin.N",
    "program": "n = int(subprocess.check_output(['cat', 'piped.txt']))",
    "database": "n = sqlite3.connect('sizes.db').execute('pragma user_version').fetchone()[0]",
    "own_link": (
        "os.symlink(os.getcwd(), link := tempfile.mkdtemp() + '/link'); "
        "n = int(open(link + '/linked.txt').read())"
    ),
    "spawned": (
        "pool = multiprocessing.get_context('spawn').Pool(1); "
        "n = int(pool.apply(pathlib.Path('spawned.txt').read_text)); pool.close()"
    ),
    "resources": "n = 100 * len(list(importlib.resources.files('samples').iterdir()))",
    "time": "n = int(os.path.getmtime('touched'))",
    "entry": "n = sum(entry.stat().st_size for entry in os.scandir('padded'))",
    "mode": "n = 200 if os.access('tool', os.X_OK) else 100",
    "up_from_link": "n = int(open('deep/../up.txt').read())",
    "in_open_folder": "n = int(os.read(os.open('up.txt', 0, dir_fd=os.open('far', 0)), 9))",
    "thread": "n = int(ThreadPoolExecutor().submit(lambda: open('threaded.txt').read()).result())",
}
IMPORTS = """
    import ctypes, importlib.resources, importlib.util, multiprocessing
    import os, pathlib, sqlite3, subprocess, sys, tempfile
    from concurrent.futures import ThreadPoolExecutor
    import ops, py

    def is_deleted(name):
        try:
            return pytest.MonkeyPatch().delenv(name) is None
        except KeyError:
            return False

    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
"""


def set_sizes(project, outside, n):
    import torch

    for name in ("size", "stamped", "array", "piped", "threaded", "linked", "spawned", "far/up"):
        project.write(f"{name}.txt", str(n))
    project.write("moved.txt", str(n))
    project.write("log.txt", "x" * (n // 50 - 2))
    (project.path / "far/letter").write_bytes(bytes([n]))
    (project.path / "made").mkdir(exist_ok=True)
    for name in ("sizes.py", "late.py", "second/twin.py" if n == 100 else "first/twin.py"):
        project.write(name, f"N = {n}")
    for name in ("stamped.txt", "sizes.py"):
        os.utime(project.path / name, (10**9, 10**9))
    outside.write_text(str(n))
    torch.save(torch.tensor(n), project.path / "weights.pt")
    (project.path / "raw.bin").write_bytes(bytes([n]))
    for name in ("touched", "tool", "far/away/file"):
        project.write(name, "")
    os.utime(project.path / "touched", (n, n))
    (project.path / "tool").chmod(0o755 if n == 200 else 0o644)
    if n == 100:
        (project.path / "deep").symlink_to("far/away")
    project.write("padded/file", "x" * n)
    project.write("padding", "x" * n)
    project.write(f"samples/{n}", str(n))
    (project.path / "current").unlink(missing_ok=True)
    (project.path / "current").symlink_to(f"samples/{n}")
    database = sqlite3.connect(project.path / "sizes.db")
    database.execute(f"pragma user_version = {n}")
    database.close()
    project.env |= {"OUTSIDE": str(outside), "SIZE": str(n), f"PART_{n}": ""}
    if n == 200:
        for name in ("flag", "c-flag", "made/file"):
            project.write(name, "")
        project.write("optional.py", "")
        project.env["NEW_SIZE"] = "200"


def sizes(recorder, names):
    """The size that each driver gives its launch."""
    return {name: recorder.record(f"test_{name}.py").shape(name)[0] for name in names}


def started(project):
    """The drivers that have run since the last look."""
    log = project.notes / "started"
    names = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(names)


def write_driver(project, name, code="n = 100", module="ops"):
    start = f"print({name!r}, file=open('NOTES/started', 'a'))"
    body = f"{start}; {code}; {module}.scale(torch.ones(n).npu())"
    imports = f"import {module}" if code == "n = 100" else IMPORTS
    project.tests(imports, f"def test_{name}(): {body}", name=f"test_{name}.py")


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ops(scale())
    set_sizes(project, project.notes / "outside.txt", 100)
    with Recorder(project, cached=True) as recorder:
        yield recorder


def test_no_way_of_reading_leaves_a_stale_recording(recorder):
    project = recorder.project
    for name, code in READS.items():
        write_driver(project, name, code)
    assert sizes(recorder, READS) == dict.fromkeys(READS, 100)
    started(project)
    restored = {name: recorder.restore(recorder.job(f"test_{name}.py")) for name in READS}
    never_kept = sorted(name for name, recorded in restored.items() if recorded is None)
    assert never_kept == ["database", "own_link", "program", "spawned"]
    assert all(each.shape(name) == [100] for name, each in restored.items() if each)

    set_sizes(project, project.notes / "outside.txt", 200)
    with Recorder(project, cached=True) as next_session:  # It has the new variables.
        assert sizes(next_session, READS) == dict.fromkeys(READS, 200)
    started(project)


#: Each gives the size of the file `PATH`, or 0 if there is none.
READERS = [
    "len(open(PATH).read()) if os.path.exists(PATH) else 0",
    "sum(entry.stat().st_size for entry in os.scandir('data') if entry.path == PATH)",
    "libc.read(libc.open(PATH.encode(), 0), (ctypes.c_char * 99)(), 99)",
    "(open(PATH, 'a').write('own') and os.path.getsize(PATH))",
]


def test_after_any_edits_a_run_with_the_cache_equals_one_without(recorder):
    project, draw, files = recorder.project, random.Random(0), [f"data/{name}" for name in "abcd"]
    names = [f"k{number}" for number in range(2 * len(READERS))]
    (project.path / "data").mkdir()
    for name, reader in zip(names, 2 * READERS, strict=True):
        write_driver(project, name, f"PATH = {draw.choice(files)!r}; n = 9 + ({reader})")
    sizes(recorder, names)
    reused = 0
    for _ in range(3):
        path = project.path / draw.choice(files)
        if path.exists() and draw.random() < 0.5:
            path.unlink()
        else:
            path.write_text("x" * draw.randrange(1, 99))
        started(project)
        cached = {name: recorder.record(f"test_{name}.py") for name in names}
        restored = sorted(set(names) - set(started(project)))
        for name in restored:
            with recorder.cache.turned_off():
                fresh = recorder.record(f"test_{name}.py")
            assert cached[name].shape(name) == fresh.shape(name)
            assert cached[name].journal.runs == fresh.journal.runs
        assert started(project) == restored
        reused += len(restored)
    assert reused >= len(names)


def test_a_crash_is_not_remembered(recorder):
    write_driver(recorder.project, "crash", "os.abort(); n = 100")
    for _ in range(2):
        assert "SIGABRT" in recorder.record("test_crash.py").run("crash").ending.reason
        assert started(recorder.project) == ["crash"]


def test_only_the_drivers_of_an_edited_module_run_again(recorder):
    project, names = recorder.project, ("one", "two")
    for name in names:
        project.ops(scale(), name=f"ops_{name}.py")
        write_driver(project, name, module=f"ops_{name}")
    sizes(recorder, names)
    started(project)
    project.edit("ops_two.py", "x * 2", "tl.exp(x)")
    project.edit("ops_two.py", "empty_like", "zeros_like")
    sizes(recorder, names)
    assert started(project) == ["two"]
    recorded = recorder.record("test_two.py")
    assert "tl.exp(x)" in recorded.load(recorded.last("two")).kernel.source


def test_conftests_options_and_the_chip_are_part_of_a_recording(recorder):
    project, file = recorder.project, "tests/test_nested.py"
    project.tests("import ops\ndef test_it(): ops.scale(torch.ones(8))", name=file)
    recorder.record(file)

    def is_restored(**changes):
        job = recorder.job(file)
        return recorder.restore(replace(job, setup=replace(job.setup, **changes))) is not None

    assert is_restored()
    assert not is_restored(soc="Ascend910B4")
    assert not is_restored(pytest_arguments=("--rows=2",))
    for name in ("conftest.py", "tests/conftest.py"):
        path = project.write(name, "")
        assert not is_restored(), name
        path.unlink()
        assert is_restored()
    project.ini("k = 3")
    assert not is_restored()
    project.ini()


CONFTEST = """
def pytest_addoption(parser):
    parser.addoption("--rows", type=int, default=1)
    parser.addini("k", "", default="1")
"""


def test_a_session_runs_only_the_drivers_that_it_needs_and_has_not_cached(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    # Otherwise readline sets these for xdist's workers alone, and pytest reads them in a driver.
    project.env |= {"COLUMNS": "80", "LINES": "24"}
    project.write("conftest.py", CONFTEST)
    project.ini("k = 3")
    for name in ("one", "two"):
        project.ops(scale(), name=f"ops_{name}.py")
        write_driver(project, name, module=f"ops_{name}")
    size = "request.config.option.rows * int(request.config.getini('k'))"
    project.edit("test_one.py", "n = 100", f"n = torch.npu.get_device_limit(0)[CORES] * {size}")
    project.edit(
        "test_one.py", "def test_one()", "CORES = 'vector_core_num'\ndef test_one(request)"
    )
    options, one = ("--rows=2", "--triton-sim-soc=Ascend910B4"), "ops_one.py::_scale"

    selected = project.run(*options, one)
    assert selected.case(one)["tensors"]["X"]["shape"] == [40 * 2 * 3]
    assert started(project) == ["one"]
    whole = project.run(*options, "-n2")
    assert whole.case(one) == selected.case(one) | {"cached": True}
    assert started(project) == ["two"]
    project.run(*options, "--triton-sim-no-cache", one)
    assert started(project) == ["one"]
