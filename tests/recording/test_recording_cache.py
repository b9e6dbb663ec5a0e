"""A recording is used again only while all that its driver read is as it was."""

import os
import random
import shutil

from support import needs
from support.project import scale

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
    import ops

    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
"""


def set_sizes(project, monkeypatch, outside, n):
    import sqlite3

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
    monkeypatch.setenv("OUTSIDE", str(outside))
    monkeypatch.setenv("SIZE", str(n))
    monkeypatch.setenv(f"PART_{n}", "")
    if n == 200:
        for name in ("flag", "c-flag", "made/file"):
            project.write(name, "")
        project.write("optional.py", "")
        monkeypatch.setenv("NEW_SIZE", "200")


def sizes(result):
    rows = result.report["kernels"]
    return {row["name"][1:]: [c["tensors"]["X"]["shape"] for c in row["cases"]] for row in rows}


def started(project):
    """The drivers that have run since the last look."""
    log = project.notes / "started"
    names = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(names)


def write_driver(project, name, code="n = 100"):
    start = f"print({name!r}, file=open('NOTES/started', 'a'))"
    body = f"{start}; {code}; ops.{name}(torch.ones(n).npu())"
    project.tests(IMPORTS, f"def test_{name}(): {body}", name=f"test_{name}.py")


def test_no_way_of_reading_leaves_a_stale_recording(project, monkeypatch, tmp_path):
    project.ops(*map(scale, READS))
    for name, code in READS.items():
        write_driver(project, name, code)
    set_sizes(project, monkeypatch, tmp_path / "outside.txt", 100)
    assert sizes(project.run()) == {name: [[100]] for name in READS}
    started(project)
    assert sizes(project.run()) == {name: [[100]] for name in READS}
    assert started(project) == ["database", "own_link", "program", "spawned"]

    set_sizes(project, monkeypatch, tmp_path / "outside.txt", 200)
    assert sizes(project.run()) == {name: [[200]] for name in READS}


#: Each gives the size of the file `PATH`, or 0 if there is none.
READERS = [
    "len(open(PATH).read()) if os.path.exists(PATH) else 0",
    "sum(entry.stat().st_size for entry in os.scandir('data') if entry.path == PATH)",
    "libc.read(libc.open(PATH.encode(), 0), (ctypes.c_char * 99)(), 99)",
    "(open(PATH, 'a').write('own') and os.path.getsize(PATH))",
]


def test_after_any_edits_a_run_with_the_cache_equals_one_without(project):
    draw, files = random.Random(0), [f"data/{name}" for name in "abcd"]
    names = [f"k{number}" for number in range(2 * len(READERS))]
    project.ops(*map(scale, names))
    (project.path / "data").mkdir()
    for name, reader in zip(names, 2 * READERS, strict=True):
        write_driver(project, name, f"PATH = {draw.choice(files)!r}; n = 9 + ({reader})")
    project.run()
    reused = 0
    for _ in range(3):
        path = project.path / draw.choice(files)
        if path.exists() and draw.random() < 0.5:
            path.unlink()
        else:
            path.write_text("x" * draw.randrange(1, 99))
        started(project)
        cached = project.run()
        reused += len(names) - len(started(project))
        shutil.move(project.path / ".triton-sim/cache/recordings", project.notes / "recordings")
        fresh = project.run()
        shutil.rmtree(project.path / ".triton-sim/cache/recordings")
        shutil.move(project.notes / "recordings", project.path / ".triton-sim/cache/recordings")
        assert started(project) == names
        assert (sizes(cached), cached.report["drivers"]) == (sizes(fresh), fresh.report["drivers"])
    assert reused >= len(names)


def test_conftests_options_and_the_chip_are_part_of_a_recording(project):
    project.ops(scale())
    project.tests(
        """
        import ops
        def test_scale(request):
            cores = torch.npu.get_device_properties(0).vector_core_num
            k = int(request.config.getini("k"))
            ops.scale(torch.ones(cores * request.config.option.rows * k))
    """,
        name="tests/test_ops.py",
    )
    project.write(
        "conftest.py",
        """
        def pytest_addoption(parser):
            parser.addoption("--rows", type=int, default=1)
            parser.addini("k", "", default="1")
    """,
    )

    def size(*arguments):
        return project.run(*arguments).case("_scale")["tensors"]["X"]["shape"][0]

    assert [size(), size("--rows=2"), size("--triton-sim-soc=Ascend910B4")] == [48, 96, 40]
    project.write("tox.ini", "[pytest]\nk = 3")
    assert size() == 144
    project.write(
        "tests/conftest.py", "def pytest_runtest_setup(item): item.config.option.rows = 2"
    )
    assert size() == 288


def test_only_the_drivers_of_an_edited_or_selected_kernel_run(project):
    for name in ("one", "two"):
        project.ops(scale(name), name=f"ops_{name}.py")
        write_driver(project, name)
        project.edit(f"test_{name}.py", "import ops", f"import ops_{name} as ops")
    selected = project.run("ops_one.py::_one")
    assert started(project) == ["one"]
    whole = project.run("-n2")
    assert whole.case("_one") == selected.case("_one") | {"cached": True}
    started(project)
    project.edit("ops_two.py", "x * 2", "tl.exp(x)")
    assert project.run().case("_two")["cycles"] != whole.case("_two")["cycles"]
    assert started(project) == ["two"]
    project.run("--triton-sim-no-cache")
    assert started(project) == ["one", "two"]


def test_a_crash_is_not_remembered(project, tmp_path):
    project.ops(scale("a"))
    write_driver(project, "a", "os.abort(); n = 100")
    for _ in range(2):
        assert "SIGABRT" in project.run().row("_a")["reason"]
        assert started(project) == ["a"]
