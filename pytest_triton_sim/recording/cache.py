"""Keeps a file's recordings from run to run, for as long as nothing that they read has changed."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import json
import shutil
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.recording import edits, inputs
from pytest_triton_sim.recording.carry_over import NeedsRecording, carry_over
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.system import codec
from pytest_triton_sim.workspace import cache, hashes

#: A larger recording is not kept, as it would soon fill the cache.
_MAX_BYTES = 64 * 1024**2


class RecordingCache:
    """Each entry is a zip file of a job's folder: its journal, its launches and its inputs."""

    def __init__(self, folder: Path, fingerprint: Callable[[str], str]) -> None:
        self._folder = folder
        #: Gives an input's present state.
        self._fingerprint = fingerprint
        self._find_edit = functools.cache(self._compare_with_kept_source)
        self._keep_source = functools.cache(self._write_source)

    def restore(self, job: Job) -> None:
        """Fills the job's folder, if there is an entry and its drivers would give the same."""
        if (body := cache.read(self._folder, self._key(job))) is None:
            return
        draft = Path(f"{job.folder}.draft")
        try:
            with zipfile.ZipFile(io.BytesIO(body)) as archive:
                read = json.loads(archive.read(inputs.FILE))
                edited = self._find_edits(job, read)
                archive.extractall(draft)
            if edited:
                carry_over(draft, edited)
                read |= {x: self._fingerprint(x) for x in map("content:{}".format, edited)}
                (draft / inputs.FILE).write_text(json.dumps(read), "ascii")
        except NeedsRecording as why:
            print(f"recording {job.files[0]} again, as {why}")
            shutil.rmtree(draft, ignore_errors=True)
            return
        draft.rename(job.folder)

    def save(self, job: Job) -> None:
        """Keeps a job's folder, if a later run can tell whether its inputs have changed."""
        with contextlib.suppress(OSError):  # Without its inputs, or room, it is recorded again.
            files = [path for path in Path(job.folder).iterdir() if path.is_file()]
            read = json.loads(Path(job.folder, inputs.FILE).read_bytes())
            size = sum(path.stat().st_size for path in files)
            if job.step or inputs.UNKNOWABLE in read or size > _MAX_BYTES:
                return
            body = io.BytesIO()
            with zipfile.ZipFile(body, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for path in files:
                    archive.write(path, path.name)
            cache.write(self._folder, self._key(job), body.getvalue())
            for input in read:
                if module := _module_of(input, job):
                    self._keep_source(module)

    def _find_edits(self, job: Job, read: Mapping[str, str]) -> dict[str, edits.Edit]:
        """The edit of each module that has changed. Any other change raises `NeedsRecording`."""
        found = {}
        for input, before in read.items():
            if input.startswith(inputs.OF_THE_JOB):
                if inputs.fingerprint_of_goals(input, job.goals) != before:
                    raise NeedsRecording("it ran for other kernels, which made a difference")
            elif self._fingerprint(input) != before:
                path = _module_of(input, job)
                if not path or not (edit := self._find_edit(path, before)):
                    raise NeedsRecording(f"this has changed: {input}")
                found[path] = edit
        return found

    def _compare_with_kept_source(self, path: str, before: str) -> edits.Edit | None:
        mode, digest = inputs.split_content(before)
        old = cache.read(self._folder, _source_key(digest))
        with contextlib.suppress(OSError):
            new, now = Path(path).read_bytes(), self._fingerprint(f"content:{path}")
            if old is not None and inputs.split_content(now) == (mode, hashes.of_bytes(new)):
                return edits.compare(old, new)
        return None

    def _write_source(self, path: str) -> None:
        """Keeps the text of a module with kernels, to compare it with a later version."""
        with contextlib.suppress(OSError):
            if b"jit" in (data := Path(path).read_bytes()):
                key = _source_key(hashes.of_bytes(data))
                if cache.read(self._folder, key) is None:
                    cache.write(self._folder, key, data)

    def _key(self, job: Job) -> str:
        # Each want has its own goal, and what a driver asks about the others is among its inputs.
        setup = replace(job.setup, scratch="")
        same_job = replace(job, setup=setup, folder="", wants=(), goals={})
        return codec.digest(same_job, inputs.host())


def _module_of(input: str, job: Job) -> str | None:
    """The path of an input, if it is one of the project's modules."""
    kind, _, path = input.partition(":")
    return path if kind == "content" and path.endswith(".py") and job.setup.owns(path) else None


def _source_key(digest: str) -> str:
    return hashlib.sha256(f"source {digest}".encode()).hexdigest()
