"""A traced process sees the files as it would, and changes none outside the temporary folder."""

import json
import os
import random
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support.project import wait_for

START = """
import ctypes, json, mmap, os, shutil, socket, sqlite3, subprocess, sys
from pathlib import Path
from pytest_triton_sim.sandbox import client
top = Path.cwd().parent
if sys.argv[1:]:
    client.start([top / "project"], [top])
"""
LISTING = """
def listing(folder):
    found = {}
    for top, folders, names in os.walk(folder):
        for name in folders + names:
            path = os.path.join(top, name)
            if os.path.islink(path):
                found[path] = "link to " + os.readlink(path)
            else:
                found[path] = Path(path).read_text("latin-1") if name in names else None
    return found
"""


def make_project(top):
    for name in ("a", "b", "sub/a", "sub/deep/b", "../outside"):
        (path := top / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"real {name}")
    (top / "project" / "empty").mkdir()
    (top / "project" / "link").symlink_to("sub")
    (top / "way-in").symlink_to("project")
    return top / "project"


def state(folder):
    return {
        path: (path.is_file() and path.read_bytes(), found.st_mode, found.st_mtime_ns)
        for path in (folder, *folder.rglob("*"))
        if (found := path.lstat())
    }


def run(project, code, traced=True):
    program = START + LISTING + textwrap.dedent(code)
    command = [sys.executable, "-c", program, *["traced"] * traced]
    ended = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


NAMES = ["a", "b", "new", "sub", "sub/a", "sub/new", "sub/deep", "sub/deep/b", "empty", "link"]
NAMES += ["link/a", "new/a", "empty/a", "../way-in/b", "sub/../a"]
OPERATIONS = [
    "Path({0}).write_text('{n}')",
    "open({0}, 'a').write('{n}')",
    "open({0}, 'x').write('{n}')",
    "open({0}, 'r+').write('{n}')",
    "Path({0}).read_text()",
    "sorted(os.listdir({0}))",
    "os.path.isdir({0}), os.path.islink({0}), os.path.exists({0})",
    "os.mkdir({0})",
    "os.rmdir({0})",
    "os.unlink({0})",
    "os.truncate({0}, 2)",
    "os.utime({0}, (1, 1))",
    "os.replace({0}, {1})",
    "os.symlink({0}, {1})",
    "shutil.rmtree({0})",
    "shutil.copy2({0}, {1})",
    "os.link({0}, {1})",
    "os.write(os.open('a', os.O_CREAT | os.O_WRONLY, dir_fd=os.open({0}, os.O_DIRECTORY)), b'x')",
    "os.path.relpath(subprocess.check_output(['pwd', '-P'], cwd={0}, text=True).strip())",
    "subprocess.run(['sh', '-c', 'cd $0 && echo {n} >> a && ls', {0}], capture_output=True).stdout",
]


@pytest.mark.parametrize("seed", range(12))
def test_any_changes_look_real_to_the_process_and_reach_no_file(tmp_path, seed):
    draw = random.Random(seed)
    steps = [
        draw.choice(OPERATIONS).format(*map(repr, draw.sample(NAMES, 2)), n=n) for n in range(60)
    ]
    code = f"""
        seen = []
        for step in {steps!r}:
            try:
                seen.append([step, repr(eval(step))])
            except OSError:
                seen.append([step, "failed"])
        print(json.dumps([*seen, listing(".")]))
    """
    plain, traced = make_project(tmp_path / "plain"), make_project(tmp_path / "traced")
    before = state(traced)
    assert run(traced, code) == run(plain, code, traced=False)
    assert state(traced) == before


def test_native_writers_and_programs_are_caught_and_the_temporary_folder_is_real(tmp_path):
    project = make_project(tmp_path)
    (project / "way-out").symlink_to("../outside")
    before = state(project)
    seen = run(
        project,
        """
        with sqlite3.connect("tuned.db") as database:
            database.execute("create table best as select 64")
        with open("a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:4] = b"fake"
        os.chmod(os.open("sub/a", os.O_RDONLY), 0)
        Path("tool").write_text("#!/bin/sh\\necho ran > b")
        os.chmod("tool", 0o755)
        subprocess.run(["./tool"], check=True)
        os.link("sub/deep/b", "../hard")
        Path("../hard").write_text("through a link")
        Path("way-out").write_text("through a link")
        shutil.move("sub/a", "../moved")
        with socket.create_server("worker.sock", family=socket.AF_UNIX):
            socket.socket(socket.AF_UNIX).connect("worker.sock")
        Path("lock").touch()
        Path("lock").unlink()
        best = sqlite3.connect("tuned.db").execute("select * from best").fetchone()[0]
        changes = [os.path.relpath(path) for path in client.changes()]
        Path("../copy").write_text(os.readlink(f"/proc/self/fd/{os.open('a', os.O_RDONLY)}"))
        print(json.dumps([best, Path("a").read_text(), Path("b").read_text(), changes]))
        """,
    )
    changes = ["../outside", "a", "b", "sub/a", "sub/deep/b", "tool", "tuned.db", "worker.sock"]
    assert seen == [64, "fake a", "ran\n", changes]
    assert state(project) == before
    assert (tmp_path / "moved").read_text() == "real sub/a"
    assert (tmp_path / "outside").read_text() == "real ../outside"
    copies = Path((tmp_path / "copy").read_text()).parents[2]
    assert copies.name.startswith("triton-sim-")
    wait_for(lambda: not copies.exists(), 10)


def test_a_branch_starts_with_its_parents_changes_and_keeps_its_own(tmp_path):
    seen = run(
        make_project(tmp_path),
        """
        log = open("a", "w")
        print("parent", end="", file=log, flush=True)
        if os.fork() == 0:
            client.branch()
            print(" and", end="", file=log, flush=True)
            open("a", "a").write(" child")
            shutil.copy("a", "../copy")
            os._exit(0)
        os.wait()
        print(json.dumps([Path("a").read_text(), Path("../copy").read_text()]))
        """,
    )
    assert seen == ["parent", "parent and child"]


def test_what_native_code_reads_is_seen_but_not_what_the_process_made(tmp_path):
    seen = run(
        make_project(tmp_path),
        """
        libc = ctypes.CDLL(None)
        libc.fopen(b"sub/a", b"r"), libc.access(b"absent", 0), libc.opendir(b"empty")
        Path("../own").write_text("")
        os.rename("sub/deep", "../own folder")
        libc.fopen(b"../own", b"r")
        looks = [x for x in client.looks() if x.path.startswith(str(top))]
        print(json.dumps({os.path.relpath(x.path): x.use.name for x in looks}))
        """,
    )
    moved = {"sub/deep": "LIST", "sub/deep/b": "READ"}
    assert seen == {"sub/a": "READ", "absent": "LOOK", "empty": "LIST", **moved}


@pytest.mark.skipif(os.geteuid() or not shutil.which("setpriv"), reason="cannot drop privileges")
def test_it_needs_no_privilege(tmp_path):
    project = make_project(tmp_path)
    program = START + "Path('a').write_text('fake'); print(Path('a').read_text())"
    command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", sys.executable, "-c", program]
    assert subprocess.check_output([*command, "traced"], cwd=project, text=True) == "fake\n"
    assert (project / "a").read_text() == "real a"
