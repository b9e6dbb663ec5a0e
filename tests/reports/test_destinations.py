"""A report replaces nothing but an earlier report."""

import json
from pathlib import Path

import pytest

from pytest_triton_sim import reports
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.reports import destinations, store

FIRST_RELEASE = Path(__file__).parent / "fixtures" / "first_release" / "report.json"


def test_two_reports_on_one_file_are_refused_by_any_of_its_names(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    one, other = tmp_path / "report", tmp_path / "link" / "report"
    with pytest.raises(UserError, match="the json report and the html report would both"):
        destinations.check([("json", one), ("html", other)])
    with pytest.raises(UserError, match="the JUnit report and the json report"):
        destinations.check([("json", one)], junit=other)
    destinations.check([("json", Path("/dev/null")), ("html", Path("/dev/null"))])


@pytest.mark.parametrize(
    ("kind", "name", "text"),
    [
        ("json", "ops.py", "import triton"),
        ("json", "__init__.py", ""),
        ("json", "pytest.ini", "[pytest]"),
        ("json", "tuned.json", '{"BLOCK": 4096}'),
        ("json", "cases.json", '\ufeff{"inputs": []}\r\n{"inputs": []}'),
        ("markdown", "README.md", "# Kernels"),
        ("markdown", "NOTES.md", '# Reports\n\n    {"schema": 1, "backend": "offline"}'),
        ("markdown", "Makefile", "all:"),
        ("html", "index.html", "<p>Kernels"),
    ],
)
def test_a_file_of_the_users_is_refused(tmp_path, kind, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match="another path"):
        destinations.check([(kind, tmp_path / name)])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", destinations.KINDS)
def test_an_earlier_report_is_replaced_however_it_was_saved(tmp_path, kind, encoding):
    reports.write(kind, path := tmp_path / "report", store.load(FIRST_RELEASE))
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    destinations.check([(kind, path), ("json", FIRST_RELEASE)])


def test_an_earlier_report_is_replaced_in_any_order_of_its_keys(tmp_path):
    backwards = dict(reversed(json.loads(FIRST_RELEASE.read_bytes()).items()))
    (path := tmp_path / "report.json").write_text(json.dumps(backwards))
    destinations.check([("json", path)])
