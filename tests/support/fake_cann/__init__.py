"""A stand-in for an Ascend host: a CANN tree, `msprof`, and a `torch_npu` with a fake device.

It follows the source of Ascend/msopprof in what the tool accepts, prints and writes. It simulates
nothing: instructions and cycles are invented from the kernel's Triton IR.

- `msopprof`, `board` and `arguments` are the tool.
- `injection` is the library that the tool preloads into its application.
- `site/torch_npu` runs Triton's own launch code on a fake driver, and reports to `injection`.
- `warm` spares the applications their import of torch, and `project` runs pytest on this host.
"""

import json
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

SITE = Path(__file__).parent / "site"
TESTS = Path(__file__).parents[2]
CHIPS = ("Ascend910B1", "Ascend910B3", "Ascend310P3", "dav_3510")

# Like the real wrapper, it ignores SIGINT and exits 0 whatever happened.
_WRAPPER = """\
trap : INT
shift
tool="$ASCEND_TOOLKIT_HOME/tools/msopprof/bin/msopprof"
refuse() { echo "[ERROR] $1"; exit 0; }
[ -n "$ASCEND_TOOLKIT_HOME" ] || refuse "Cannot find msopprof"
[ -e "$tool" ] || refuse "The file $tool does not exist or permission denied."
[ ! -L "$tool" ] || refuse "The file $tool is soft link, not support!"
[ ! -d "$tool" ] || refuse "The file $tool is a directory, please enter the executable file path."
[ -x "$tool" ] || refuse "The file $tool has no executable permission."
"$tool" "$@"
exit 0
"""


@dataclass(frozen=True)
class FakeCann:
    home: Path

    def act(self, **scenario):
        """Set what happens from now on.

        `release` is "26.0" or "26.1". `tool` names a fault of `msopprof`. `kernels` maps a
        kernel's name to a fault of `injection`, which happens only under the simulator; in
        its place may stand a dict with those `faults`, and `only_in` (a word in the application's
        command line) or `from_blocks` (the smallest grid that has them). `on_board` is the same for
        a timed launch on the device.
        `msopprof` and `board` have further keys of the tool, and `runtime` those of the device.
        """
        (self.home / "scenario.json").write_text(json.dumps(scenario), encoding="utf-8")

    def entries(self):
        lines = (self.home / "journal").read_text(encoding="utf-8").splitlines()
        return [json.loads(line) for line in lines]

    def journal(self, kind):
        """The `run`s of the tool and their `end`s, `launch`es, `copy`s and started `pid`s."""
        return [entry for entry in self.entries() if entry["kind"] == kind]

    def survivors(self):
        return [entry["pid"] for entry in self.journal("pid") if _is_running(entry["pid"])]


def install(home, monkeypatch):
    """Build the tree, and set the environment as CANN's set_env.sh does."""
    for chip in CHIPS:
        _write(home / "tools" / "simulator" / chip / "lib" / "libruntime_camodel.so", "")
    _write(home / "x86_64-linux" / "ascend_toolkit_install.info", "version=9.0.0\narch=x86_64\n")
    _write(home / "journal", "")
    _write(home / "bin" / "msprof", f"#!/bin/sh\n{_WRAPPER}").chmod(0o755)
    tool = shlex.join([sys.executable, "-m", f"{__name__}.msopprof"])
    _write(home / "tools/msopprof/bin/msopprof", f'#!/bin/sh\nexec {tool} "$@"\n').chmod(0o755)
    for variable in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "FAKE_CANN"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", f"{SITE}{os.pathsep}{TESTS}", prepend=os.pathsep)
    monkeypatch.setenv("TRITON_SIM_LOCK_DIR", str(home / "slots"))
    monkeypatch.setenv("TRITON_SIM_NPU", "0")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(home / "users-triton-cache"))
    for variable in ("SOC_VERSION", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.syspath_prepend(SITE)
    cann = FakeCann(home)
    cann.act()
    return cann


def break_torch_npu(folder, monkeypatch):
    _write(folder / "torch_npu" / "__init__.py", "raise ImportError('libhccl.so: no such file')")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
