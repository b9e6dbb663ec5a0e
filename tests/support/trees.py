"""Small source trees for the tests of discovery."""

from textwrap import dedent

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.sources import python_files

KERNEL = "import triton\n@triton.jit\ndef k(): ...\n"


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())


def discover(root, files, only=None):
    """Write the files and search them all, or `only` one with the others as its context."""
    write(root, files)
    everything = python_files([root])
    return find_kernels([root / only] if only else everything, Project(root), everything)
