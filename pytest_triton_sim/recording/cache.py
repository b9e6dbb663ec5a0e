"""Keeps a file's recordings from run to run, for as long as nothing that they read has changed."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.recording import inputs
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.system import codec
from pytest_triton_sim.workspace import cache

#: A larger recording is not kept, as it would soon fill the cache.
_MAX_BYTES = 64 * 1024**2
#: Native code reads these variables where no hook of Python's sees it.
_NATIVE_VARIABLES = (
    *("PYTHON", "TORCH", "PYTORCH", "ATEN", "TRITON", "ASCEND", "NPY", "OMP", "MKL"),
    *("LD_", "LC_", "LANG", "TZ"),
)


@dataclass(frozen=True)
class RecordingCache:
    """Each entry is a zip file of a job's folder: its journal, its launches and its inputs."""

    folder: Path
    #: Each input's present fingerprint, as many jobs share the same inputs.
    _fingerprints: dict[str, str] = field(default_factory=dict)

    def restore(self, job: Job, environment: Mapping[str, str]) -> None:
        """Fills the job's folder, if there is an entry and all its inputs are as they were."""
        if (body := cache.read(self.folder, self._key(job))) is None:
            return
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            for input, before in json.loads(archive.read(inputs.FILE)).items():
                if input not in self._fingerprints:
                    self._fingerprints[input] = inputs.fingerprint(input, environment)
                if self._fingerprints[input] != before:
                    print(f"recording {job.files[0]} again, as this has changed: {input}")
                    return
            draft = Path(f"{job.folder}.draft")
            archive.extractall(draft)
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
            cache.write(self.folder, self._key(job), body.getvalue())

    def _key(self, job: Job) -> str:
        same_job = replace(job, setup=replace(job.setup, scratch=""), folder="", wants=())
        native = inputs.variables(os.environ, *_NATIVE_VARIABLES)
        parts = [same_job, native, sys.executable, sys.version, cache.own_code()]
        return hashlib.sha256(codec.dumps(parts, sort_keys=True).encode()).hexdigest()
