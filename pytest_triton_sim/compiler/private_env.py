"""The compiler's private environment: where it lies, and how the plugin's modules run in it.

Run as a script there, it imports this package by its path and then runs one of its modules. The
package's neighbours, the user's own Triton among them, stay out of sight.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import runpy
import sys
from pathlib import Path

#: The front end is driven through private names and the IR is read by its call names, so no other
#: versions will do.
PINNED = {"triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0"}
#: All that the offline back end's child imports. triton-ascend declares none of its own needs.
REQUIREMENTS = (
    *(f"{name}=={version}" for name, version in PINNED.items()),
    *("msgspec>=0.19,<1", "numpy>=1.24,<2.4", "pybind11>=2.12,<4"),
)
HOME_VARIABLE = "TRITON_SIM_HOME"
#: Written last, once a kernel has compiled.
READY = "ready"


def folder() -> Path:
    """The environment's place. Releases of the plugin that need the same packages share it."""
    import platformdirs  # The private environment lacks it.

    home = os.environ.get(HOME_VARIABLE) or platformdirs.user_data_dir("triton-sim")
    digest = hashlib.sha256(repr((REQUIREMENTS, os.uname().machine)).encode()).hexdigest()
    return Path(home).expanduser().absolute() / f"compiler-{digest[:8]}"


def python(environment: Path) -> Path:
    return environment / "bin" / "python"


def is_ready(environment: Path) -> bool:
    """Whether set-up finished, and the Python that it was made from is still there."""
    return os.access(environment / READY, os.F_OK) and os.access(python(environment), os.X_OK)


def command(environment: Path, module: str) -> list[str]:
    """Runs one of the plugin's modules. Its bytecode stays out of the user's environment."""
    options = ("-I", "-u", "-X", "utf8", "-X", f"pycache_prefix={environment / 'bytecode'}")
    return [str(python(environment)), *options, __file__, module]


def _run(module: str) -> None:
    package = Path(__file__).parents[1]
    spec = importlib.util.spec_from_file_location(package.name, package / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[package.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[package.name])
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _run(sys.argv.pop(1))
