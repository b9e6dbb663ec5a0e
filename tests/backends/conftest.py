import json
import textwrap

import pytest
from support import fake_cann


@pytest.fixture
def cann(tmp_path_factory, monkeypatch):
    cann = fake_cann.install(tmp_path_factory.mktemp("cann"), monkeypatch)
    yield cann
    assert cann.survivors() == []


_IMPORTS = """\
import pytest
import torch
import torch_npu
import triton
import triton.language as tl
"""


@pytest.fixture
def project(pytester, monkeypatch):
    return Project(pytester, monkeypatch)


class Project:
    """A user's project, in a folder whose name has spaces."""

    def __init__(self, pytester, monkeypatch):
        self.pytester = pytester
        self.root = pytester.mkdir("my 算子 project")
        (self.root / "pytest.ini").write_text("[pytest]\npythonpath = .\n", encoding="utf-8")
        monkeypatch.chdir(self.root)

    def write(self, name, *parts):
        """The parts follow five lines of imports."""
        (path := self.root / name).parent.mkdir(exist_ok=True)
        path.write_text(_IMPORTS + "".join(map(textwrap.dedent, parts)), encoding="utf-8")

    @staticmethod
    def kernel(name, value="x + x", decorator=""):
        return textwrap.dedent(f"""
            {decorator}
            @triton.jit
            def {name}(source, target, BLOCK: tl.constexpr):
                offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
                x = tl.load(source + offsets)
                tl.store(target + offsets, {value})
            """)

    def run(self, *options):
        self.result = self.pytester.runpytest_subprocess(*self.options, *options)
        return self.result

    options = ("--triton-sim", "--triton-sim-report=json:report.json")

    @property
    def report(self):
        return json.loads((self.root / "report.json").read_bytes())

    @property
    def rows(self):
        return {row["id"]: row for row in self.report["kernels"]}

    def case(self, kernel, status="profiled"):
        row = self.rows[kernel]
        assert row["status"] == status, row["reason"]
        (case,) = row["cases"]
        return case
