"""The `triton-sim` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import importlib
import io
import sys
from collections.abc import Sequence

from pytest_triton_sim import __version__
from pytest_triton_sim.errors import UserError

_COMMANDS = {
    "setup": "install the offline compiler into a private environment, once for each user",
    "kernels": "list the Triton jit functions in files and folders",
    "scaffold": "print a marked test for a kernel that has none",
    "diagnose": "diagnose a capture of the simulator, or a device's profile",
    "compare": "show what changed between two JSON reports, or how far an estimate was off",
    "history": "show what was tried on each kernel, and its best verified version",
    "merge": "join the JSON reports of shards, and apply the gate to the whole",
    "doctor": "check the toolchain, and profile a few tiny kernels",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="triton-sim")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # Only the chosen command pays for its imports.
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(arguments.run(arguments))
    except UserError as error:
        print(f"triton-sim {arguments.command}: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # `| head`
        sys.stdout = None
        return 0
    except KeyboardInterrupt:
        return 130
