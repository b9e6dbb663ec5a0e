import ast
import os
import pickle
import warnings

import pytest
from support.trees import write

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.sources import SourceError, parse, python_files


def listed(root, *paths, ignore=sources.ignored_by_default):
    files = python_files([root / path for path in paths or ["."]], ignore)
    return [file.relative_to(root).as_posix() for file in files]


def test_files_are_sorted_and_listed_once(tmp_path):
    write(tmp_path, dict.fromkeys(["b.py", "a/z.py", "a/notes.txt", "dir.py/c.py"], ""))
    assert listed(tmp_path, "b.py", ".", "a") == ["a/z.py", "b.py", "dir.py/c.py"]


def test_pytests_default_folders_are_skipped_unless_given(tmp_path):
    skipped = ["build", ".git", "x.egg", "__pycache__", "env", "conda"]
    write(tmp_path, {f"{folder}/a.py": "" for folder in skipped})
    write(tmp_path, {"env/pyvenv.cfg": "", "conda/conda-meta/history": "", "build.py": ""})
    assert listed(tmp_path) == ["build.py"]
    assert listed(tmp_path, "build") == ["build/a.py"]


def test_ignore_replaces_the_default_and_is_asked_about_folders_and_files(tmp_path):
    write(tmp_path, dict.fromkeys(["build/a.py", "old/b.py", "old.py"], ""))
    assert listed(tmp_path, ignore=lambda path: path.stem == "old") == ["build/a.py"]
    assert listed(tmp_path, "old.py", ignore=lambda path: True) == ["old.py"]


def test_links_add_no_duplicates_and_no_loops(tmp_path):
    root = tmp_path / "root"
    write(tmp_path, {"root/ops/k.py": "", "outside/o.py": ""})
    links = {"a": "ops", "a.py": "ops/k.py", "ops/up": "..", "self.py": "self.py", "gone.py": "no"}
    for name, target in {**links, "x": "../outside", "y": "../outside"}.items():
        (root / name).symlink_to(target)
    assert listed(root) == ["ops/k.py", "x/o.py"]


def test_a_named_pipe_is_not_a_source_file(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    assert listed(tmp_path) == []


@pytest.mark.parametrize(
    ("text", "encoding", "newline"),
    [
        ("x = '核'\n", "utf-8-sig", "\n"),
        ("x = '核'\ny = 1\n", "utf-8", "\r\n"),
        ("x = '核'\ny = 1\n", "utf-8", "\r"),
        ("# -*- coding: gbk -*-\nx = '核'\n", "gbk", "\r\n"),
        ("# 算子\n# coding=gbk 编码\nx = '核'\n", "gbk", "\n"),
        ("# coding: utf-8\nx = '核'\n", "utf-8-sig", "\n"),
    ],
)
def test_text_is_read_as_python_reads_it(tmp_path, text, encoding, newline):
    write(tmp_path, {"a.py": text.replace("\n", newline).encode(encoding)})
    read, expected = parse(tmp_path / "a.py"), ast.parse(text)
    assert ast.dump(read, include_attributes=True) == ast.dump(expected, include_attributes=True)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (b"x = 1\ndef f(:\n", 2, "syntax error"),
        (b"x = 1\n\ny = '\xba\xcb'\n", 3, "can't decode .* save it as UTF-8"),
        (b"\xef\xbb\xbfx\n\xba\xcb\n", 2, "can't decode .* save it as UTF-8"),
        (b"# coding: klingon\n", 1, "klingon"),
        (b"# coding: hex\n", 1, "coding line"),
        (b"x = 1\n\0", 2, "NUL"),
        ("x = 1".encode("utf-16"), 1, "UTF-16"),
        pytest.param(b"x = " + b"-" * 100_000 + b"1", 1, "too deeply", id="deep"),
        pytest.param(b"#" * (sources.MAX_SOURCE_BYTES + 1), 1, "limit of 4 MiB", id="large"),
    ],
)
def test_a_bad_file_names_line_and_cause(tmp_path, content, line, cause):
    write(tmp_path, {"a.py": content})
    with pytest.raises(SourceError, match=cause) as caught:
        parse(tmp_path / "a.py")
    assert (caught.value.path, caught.value.line) == (tmp_path / "a.py", line)
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith(f"{tmp_path}/a.py:{line}: ")


def test_a_comment_may_hold_any_bytes_as_on_import(tmp_path):
    write(tmp_path, {"a.py": "x = 1  # 算子".encode("gbk")})
    assert len(parse(tmp_path / "a.py").body) == 1


def test_a_missing_file_is_a_source_error(tmp_path):
    with pytest.raises(SourceError, match="cannot be read"):
        parse(tmp_path / "a.py")


def test_warnings_about_the_users_code_stay_inside(tmp_path):
    write(tmp_path, {"a.py": "x = '\\d'\ny = 1if x else 2\n"})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(parse(tmp_path / "a.py").body) == 2
