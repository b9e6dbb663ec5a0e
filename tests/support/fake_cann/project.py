"""A user's project on the fake Ascend host, and runs of the plugin on it."""

import json
import sys
import textwrap
from dataclasses import dataclass

from support.project import SharedProject

_IMPORTS = """\
import pytest
import torch
import torch_npu
import triton
import triton.language as tl
"""


def kernel(name, value="x + x", decorator=""):
    return textwrap.dedent(f"""
        {decorator}
        @triton.jit
        def {name}(source, target, BLOCK: tl.constexpr):
            offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            x = tl.load(source + offsets)
            tl.store(target + offsets, {value})
        """)


@dataclass
class Run:
    """One run. Kernels go by their ids, or by their names where those are unique."""

    pytest: object
    report: dict
    root: object
    #: What the fake host noted during this run.
    entries: list

    def row(self, name):
        (row,) = (row for row in self.report["kernels"] if name in (row["name"], row["id"]))
        return row

    def case(self, name, status="profiled"):
        row = self.row(name)
        assert row["status"] == status, row["reason"]
        (case,) = row["cases"]
        return case

    def journal(self, kind):
        return [entry for entry in self.entries if entry["kind"] == kind]

    def tool_runs(self, name):
        return [run for run in self.journal("run") if run["flags"]["kernel-name"] == name]

    def launches(self, name, *, simulated=True):
        own = [launch for launch in self.journal("launch") if launch["name"] == name]
        return [launch for launch in own if launch["simulated"] == simulated]


class Project:
    """Its folder's name has spaces and Chinese letters. Set up the host before making it."""

    command = (sys.executable, "-m", "pytest", "--triton-sim", "--triton-sim-report=json:run.json")

    def __init__(self, tmp_path_factory, cann=None):
        self._cann = cann
        self._folder = SharedProject(tmp_path_factory, "my 算子 project")
        self._folder.ini("pythonpath = .")
        self.root, self.env = self._folder.path, self._folder.env
        self.environment = self._folder.environment

    def write(self, name, *parts):
        (path := self.root / name).parent.mkdir(exist_ok=True)
        path.write_text(_IMPORTS + "".join(map(textwrap.dedent, parts)), encoding="utf-8")

    def run(self, *options):
        (self.root / "run.json").unlink(missing_ok=True)
        earlier = len(self._entries())
        result = self._folder.execute(*self.command, *options)
        return Run(result, self.report(), self.root, self._entries()[earlier:])

    def report(self):
        path = self.root / "run.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def _entries(self):
        return self._cann.entries() if self._cann else []
