import json
import textwrap

import pytest
from support import fake_cann

from pytest_triton_sim.cli import main


@pytest.fixture
def cann(tmp_path_factory, monkeypatch):
    cann = fake_cann.install(tmp_path_factory.mktemp("cann"), monkeypatch)
    yield cann
    assert cann.survivors() == []


@pytest.fixture
def diagnose(capsys):
    """`triton-sim diagnose --json`, as the cases of its report."""

    def cases(capture, *options):
        code = main(["diagnose", str(capture), "--json", *map(str, options)])
        printed = capsys.readouterr()
        assert code in (0, 1), printed.err
        return [
            case | {"kernel": kernel["name"], "rules": [it["rule"] for it in case["findings"]]}
            for kernel in json.loads(printed.out)["kernels"]
            for case in kernel["cases"]
        ]

    return cases


@pytest.fixture
def refusal(capsys):
    """The message with which `triton-sim diagnose` refuses a capture."""

    def message(capture, *options):
        assert main(["diagnose", str(capture), *map(str, options)]) == 2
        printed = capsys.readouterr()
        assert printed.out == ""
        return printed.err

    return message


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
