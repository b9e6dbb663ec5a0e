import errno
import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from support import needs, schema
from support.synthetic import case, everything, report, row

from pytest_triton_sim import reports
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import Finding
from pytest_triton_sim.reports import destinations, store

GOOD = store.to_json(report(row("层归一化", case(1000))))


def load(tmp_path, content):
    path = tmp_path / "report.json"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return store.load(path)


def test_round_trip(tmp_path):
    assert load(tmp_path, store.to_json(everything())) == everything()


def test_variants_that_tell_nothing_new_are_listed_apart_and_read_back(tmp_path):
    whole = report(row("k", case(1000), case(10, id="test[small]", is_other=True)))
    text = store.to_json(whole)
    (stored,) = json.loads(text)["kernels"]
    assert [[c["cycles"] for c in stored[key]] for key in ("cases", "other_cases")] == [
        [1000],
        [10],
    ]
    assert load(tmp_path, text) == whole


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_an_editor_may_save_it_again(tmp_path, encoding):
    text = json.dumps(json.loads(GOOD), indent=4, ensure_ascii=False, sort_keys=True)
    assert load(tmp_path, text.replace("\n", "\r\n").encode(encoding)) == load(tmp_path, GOOD)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (" \n", "is empty"),
        (GOOD[:500], "is not valid JSON (line"),
        ("<<<<<<< HEAD\n" + GOOD, "is not valid JSON (line 1, column 1"),
        (b"\x1f\x8b\x08\xff\xfe\xfd", "is not text"),
        ("[" * 200_000, "nested too deeply"),
        ("[]", "is not a report"),
        ('{"schema": 1, "tests": []}', "is not a report"),
        ('{"schema": 2}', "schema 2, newer than the 1"),
        (GOOD.replace('"cycles": 1000', '"cycles": NaN'), "NaN is not a finite number"),
        (GOOD.replace('"cycles": 1000', '"cycles": 1e999'), "1e999 is not a finite number"),
        (GOOD.replace('"cycles": 1000', '"cycles": -5'), ">= 0 - at `$.kernels[0].cases[0].cy"),
        (GOOD.replace('"cycles": 1000', '"cycles": 1e30'), "at `$.kernels[0].cases[0].cycles`"),
        (GOOD.replace('"cycles": 1000', '"cycles": "many"'), "`int | null`, got `str`"),
        (GOOD.replace('"share": 0.7', '"share": 70'), "Expected `float` <= 1"),
        (GOOD.replace('"estimated",', '"fine",'), "'fine' - at `$.kernels[0].status`"),
        (store.to_json(report(row("k", case()), row("k", case()))), "2 rows for"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_bad_files_are_refused_by_name(tmp_path, content, said):
    with pytest.raises(UserError, match=f"report.json .*{re.escape(said)}"):
        load(tmp_path, content)


@pytest.mark.parametrize("name", ["absent.json", "."])
def test_what_is_no_file_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="cannot read the report"):
        store.load(tmp_path / name)


def test_a_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 2**20)
    with pytest.raises(UserError, match="over the limit of 1 MiB"):
        load(tmp_path, GOOD + " " * 2**20)


def test_keys_of_a_later_release_are_ignored(tmp_path):
    assert load(tmp_path, GOOD.replace('"soc"', '"later": [1], "soc"')) == load(tmp_path, GOOD)


def test_users_values_of_any_size_give_strict_json(tmp_path):
    odd = case(
        constexprs={"LOW": float("-inf"), "value": float("inf"), "SHIFT": -1, "MASK": 2**64},
        findings=(Finding("from-a-hook", value=float("nan"), threshold=-1),),
    )
    (read,) = load(tmp_path, store.to_json(report(row("k", odd)))).kernels[0].cases
    assert read.constexprs == {"LOW": "-inf", "value": "inf", "SHIFT": -1, "MASK": 2**64}
    assert (read.findings[0].value, read.findings[0].threshold) == (None, -1)


def test_a_constexpr_called_rule_does_not_make_a_finding_of_the_constexprs(tmp_path):
    odd = case(constexprs={"rule": 1, "LOW": float("-inf")})
    (read,) = load(tmp_path, store.to_json(report(row("k", odd)))).kernels[0].cases
    assert read.constexprs == {"rule": 1, "LOW": "-inf"}


@pytest.mark.parametrize("kind", destinations.KINDS)
def test_a_report_of_the_first_release_still_opens(tmp_path, kind):
    """The fixture is synthetic. Never write it again: users have such files as baselines."""
    old = store.load(schema.FIRST_RELEASE)
    assert (old.kernels[0].id, old.kernels[0].cases[0].cycles) == ("ops/norm.py::_fwd", 2400)
    reports.write(kind, tmp_path / "new folder" / "out", old)
    assert "_matmul" in (tmp_path / "new folder" / "out").read_text(encoding="utf-8")


def test_the_schema_matches_the_model():
    assert schema.shipped() == schema.from_model(), "run: python tests/support/schema.py"
    jsonschema.Draft202012Validator.check_schema(schema.shipped())
    schema.validate(json.loads(schema.FIRST_RELEASE.read_bytes()))
    schema.validate(json.loads(store.to_json(everything())))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [('"share": 0.7', '"share": 70'), ('"estimated",', '"fine",'), ('"hot_lines"', '"hot"')],
)
def test_the_schema_refuses(right, wrong):
    with pytest.raises(jsonschema.ValidationError):
        schema.validate(json.loads(GOOD.replace(right, wrong)))


def test_the_manual_explains_every_key():
    manual = (needs.CHECKOUT / "docs" / "json.md").read_text(encoding="utf-8")
    objects = [schema.shipped(), *schema.shipped()["$defs"].values()]
    assert [key for each in objects for key in each["properties"] if f"`{key}`" not in manual] == []


def test_a_full_disk_leaves_the_old_report_whole(tmp_path, monkeypatch):
    def fill_up(path, data):
        path.write_text("half", encoding="utf-8")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "report.json"
    reports.write("json", path, everything())
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(UserError, match=r"cannot write the json report to .*No space left"):
        reports.write("json", path, replace(everything(), kernels=()))
    assert (store.load(path), list(tmp_path.iterdir())) == (everything(), [path])


@pytest.mark.parametrize("name", ["folder", "file/report.json"])
def test_a_path_that_cannot_be_written(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="cannot write"):
        reports.write("json", tmp_path / name, everything())


def test_links_and_pipes_are_written_through(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    reports.write("json", link, everything())
    assert link.is_symlink()
    assert store.load(tmp_path / "target") == everything()

    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=reports.write, args=("json", pipe, everything()), daemon=True)
    writer.start()
    assert store.load(pipe) == everything()
    assert pipe.is_fifo()


def test_the_terminal_and_json_reports_import_nothing_heavy():
    code = (
        "import sys; from pytest_triton_sim.reports import store, terminal;"
        "print(*{'jinja2', 'tabulate', 'pandas', 'numpy', 'pytest'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_a_dash_is_no_file_name():
    with pytest.raises(UserError, match="needs the path of a file"):
        destinations.parse("json:-")


def test_a_log_that_stdout_leads_to_is_added_to(tmp_path):
    log = tmp_path / "job.log"
    log.write_text("earlier output\n", encoding="utf-8")
    with log.open("a", encoding="utf-8") as stream:
        reports.write("markdown", Path(f"/dev/fd/{stream.fileno()}"), everything())
    assert log.read_text(encoding="utf-8").startswith("earlier output\n## triton-sim")
