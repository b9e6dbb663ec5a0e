"""Small Triton projects in a temporary folder, and runs of the plugin on them.

One test uses the `project` fixture. Tests that share a run use `SharedProject`:

    @pytest.fixture(scope="module")
    def result(tmp_path_factory):
        project = SharedProject(tmp_path_factory)
        project.ops(scale())
        project.tests(driver("scale"))
        return project.run()
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import schema

HEADER = "import torch\nimport torch_npu\nimport triton\nimport triton.language as tl\n"
TEST_HEADER = "import pytest\nimport torch\nimport torch_npu\n"


def scale(name="scale", factor="2", block=128):
    """The source of a kernel `_<name>` and its wrapper `<name>`."""
    return textwrap.dedent(f"""
        @triton.jit
        def _{name}(X, Y, n, BLOCK: tl.constexpr):
            offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            x = tl.load(X + offsets, mask=offsets < n)
            tl.store(Y + offsets, x * {factor}, mask=offsets < n)

        def {name}(x):
            y = torch.empty_like(x)
            _{name}[(triton.cdiv(x.numel(), {block}),)](x, y, x.numel(), BLOCK={block})
            return y
    """)


def driver(*names, module="ops", size=256):
    """The source of one test for each wrapper."""
    return f"import {module}\n" + "".join(
        f"\ndef test_{name}():\n    {module}.{name}(torch.ones({size}).npu())\n" for name in names
    )


@dataclass
class Result:
    pytest: object
    report: dict

    @property
    def ret(self):
        return self.pytest.ret

    @property
    def text(self):
        """All output, with wrapped lines joined."""
        return " ".join((self.pytest.stdout.str() + "\n" + self.pytest.stderr.str()).split())

    @property
    def statuses(self):
        return {row["name"]: row["status"] for row in self.report["kernels"]}

    @property
    def failures(self):
        return {row["name"]: row["failures"] for row in self.report["kernels"] if row["failures"]}

    def row(self, name):
        (row,) = (row for row in self.report["kernels"] if name in (row["name"], row["id"]))
        return row

    def case(self, name):
        (case,) = self.row(name)["cases"]
        return case

    def cases(self, name):
        """All of a kernel's cases. Unless markers chose them, the table shows the first."""
        return [*self.row(name)["cases"], *self.row(name)["other_cases"]]

    def rules(self, name):
        return [finding["rule"] for finding in self.case(name)["findings"]]


class Project:
    def __init__(self, pytester):
        self.pytester = pytester
        self._create(pytester.path)

    def _create(self, path):
        self.path = path
        self.report_path = self.path / "report.json"
        #: Where drivers can leave a trace. `NOTES/` in a file's text stands for it.
        self.notes = self.path.with_name(f"{self.path.name}-notes")
        self.notes.mkdir()
        self.ini()

    def ini(self, *lines):
        """Write the project's pytest configuration, in place of the one before."""
        return self.write("tox.ini", "[pytest]", *lines)

    def environment(self):
        """The environment of a command that runs in the project."""
        return dict(os.environ)

    def write(self, name, *parts):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = "\n".join(map(textwrap.dedent, parts))
        path.write_text(text.replace("NOTES/", f"{self.notes}/"), encoding="utf-8")
        return path

    def ops(self, *parts, name="ops.py"):
        return self.write(name, HEADER, *parts)

    def tests(self, *parts, name="test_ops.py"):
        return self.write(name, TEST_HEADER, *parts)

    def edit(self, name, old, new):
        text = (self.path / name).read_text(encoding="utf-8")
        assert old in text
        (self.path / name).write_text(text.replace(old, new), encoding="utf-8")

    def line_of(self, text, name="ops.py"):
        lines = (self.path / name).read_text(encoding="utf-8").splitlines()
        (number,) = (number for number, line in enumerate(lines, 1) if text in line)
        return number

    def command(self, *arguments):
        plugin = ("--triton-sim", "--triton-sim-backend=offline")
        report = f"--triton-sim-report=json:{self.report_path}"
        return [sys.executable, "-m", "pytest", *plugin, report, *map(str, arguments)]

    def execute(self, *command):
        """Run any command in the project, and return pytester's `RunResult`."""
        return self.pytester.run(*command, timeout=600)

    def bash(self, script, **variables):
        """Run a script as CI does, with this Python's commands on the path."""
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        settings = (f"{name}={value}" for name, value in {"PATH": path, **variables}.items())
        return self.execute("env", *settings, "bash", "-eo", "pipefail", "-c", script)

    def run(self, *arguments):
        self.report_path.unlink(missing_ok=True)
        return Result(self.execute(*self.command(*arguments)), self.report())

    @contextlib.contextmanager
    def start(self, *arguments):
        with subprocess.Popen(
            self.command(*arguments),
            cwd=self.path,
            env=self.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=heed_sigint,
        ) as run:
            try:
                yield run
            finally:
                run.kill()

    def report(self):
        if not self.report_path.exists():
            return None
        report = json.loads(self.report_path.read_text(encoding="utf-8"))
        schema.validate(report)
        return report


class SharedProject(Project):
    """A project for a module-scoped fixture, which cannot use pytester.

    Its commands are isolated as pytester's are, but this process keeps its own folder and
    environment. So name the project's files by `project.path`, and set variables in `project.env`.
    """

    def __init__(self, tmp_path_factory, name="shared"):
        self._create(tmp_path_factory.mktemp(name))
        self.env = {
            "HOME": str(self.path),
            "PYTEST_DEBUG_TEMPROOT": str(tmp_path_factory.mktemp(f"tmp-{name}")),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self.path), os.getenv("PYTHONPATH")])),
            "PY_COLORS": "0",
        }

    def environment(self):
        dropped = ("PYTEST_ADDOPTS", "SOC_VERSION", "TOX_ENV_DIR")
        inherited = {name: value for name, value in os.environ.items() if name not in dropped}
        return inherited | self.env

    def execute(self, *command):
        started = time.monotonic()
        done = subprocess.run(
            command,
            cwd=self.path,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        # pytest shows this when a test fails.
        print("running:", *command, f"\n{done.stdout}\n{done.stderr}")
        out, err = done.stdout.splitlines(), done.stderr.splitlines()
        return pytest.RunResult(done.returncode, out, err, time.monotonic() - started)


def heed_sigint():
    """For a child to call: a job in a shell's background inherits SIGINT as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return False
    return state != b"Z"


def end(pid):
    """For a test's own strays, should the product fail to end them."""
    if is_alive(pid):
        os.kill(pid, 9)
