"""The command line of `msopprof`, refusing what the real one refuses."""

import os
import re
import shutil
import stat
from pathlib import Path

_FLAGS = {"application", "output", "kernel-name", "launch-count", "timeout", "soc-version"}
_FLAGS |= {"core-id", "dump", "aic-metrics", "mstx", "mstx-include"}
_OF_A_DEVICE = _FLAGS - {"timeout", "soc-version", "core-id"} | {"warm-up", "replay-mode", "kill"}
_METRICS = {"pipeutilization", "resourceconflictratio", "pmsampling"}
_METRICS_OF_A_DEVICE = {"default", "basicinfo", "pipeutilization", "memory", "memoryub", "l2cache"}


class Refusal(Exception):
    """The tool prints this and exits 255."""


def parse(words, release):
    """The flags, and the application's words."""
    simulates = words[:1] == ["simulator"]
    flags, words = {}, words[simulates:]
    while words and words[0].startswith("-"):
        word = words.pop(0)
        name, equals, value = word.removeprefix("--").partition("=")
        if name not in (_FLAGS if simulates else _OF_A_DEVICE):
            raise Refusal(f"unexpected argument {word}")
        if not equals:
            raise Refusal(f"argument {word} miss value")
        flags[name] = value
    # No shell and no quoting: the words are glued together and cut again.
    application = [word for word in flags.get("application", " ".join(words)).split(" ") if word]
    _check_values(flags, release, simulates)
    if simulates:
        _check_chip(flags.get("soc-version"))
    _check_output(Path(flags.get("output", ".")).expanduser().absolute(), release)
    return flags, [_program(application), *application[1:]]


def simulator_of(soc):
    name = "dav_3510" if soc.startswith("Ascend950") else soc
    return Path(os.environ["ASCEND_HOME_PATH"], "tools", "simulator", name)


def selects(patterns, name):
    """By prefix, or as a glob of the whole name. Without a pattern, everything."""
    return patterns is None or any(
        name.startswith(pattern) or re.fullmatch(pattern.replace("*", ".*"), name)
        for pattern in patterns.replace(" ", "").split("|")
    )


def _check_values(flags, release, simulates):
    def within(text, low, high):
        return text.isdecimal() and low <= int(text) <= high

    names = flags.get("kernel-name", "x").replace(" ", "")
    if len(names) >= 1023 or not re.fullmatch(r"[\w*]+(\|[\w*]+)*", names, re.ASCII):
        raise Refusal("invalid kernel name, name contains unsupported character in name")
    if not within(flags.get("launch-count", "1"), 1, 5000):
        raise Refusal("Launch count should within [1, 5000]")
    if not within(flags.get("warm-up", "5"), 0, 500):
        raise Refusal("Warm up times should within [0, 500]")
    if not within(flags.get("timeout", "1"), 1, 2880):
        raise Refusal("--timeout is invalid, it should be an integer which within [1, 2880].")
    if not all(within(core, 0, 49) for core in flags.get("core-id", "0").split("|")):
        raise Refusal("--core-id is invalid")
    metrics = _METRICS if release == "26.0" else {*_METRICS, "overhead"}
    metrics = metrics if simulates else _METRICS_OF_A_DEVICE
    if not metrics.issuperset(flags.get("aic-metrics", "PipeUtilization").lower().split(",")):
        raise Refusal("Unexpected argument in --aic-metrics, maybe in wrong run mode")
    can_dump = flags.get("soc-version", "Ascend910B").startswith(("Ascend910B", "Ascend910_93"))
    if flags.get("dump", "off") not in (("on", "off") if can_dump else ("off",)):
        raise Refusal("--dump is invalid")


def _check_chip(soc):
    if "ASCEND_HOME_PATH" not in os.environ or not simulator_of("").is_dir():
        raise Refusal("get simulators from ascend path failed")
    if soc is not None and not simulator_of(soc).is_dir():
        raise Refusal("--soc-version is invalid, please specify a simulator")


def _check_output(output, release):
    """Unlike the real tool it makes no exception for root, so that tests mean the same for all."""
    if re.search(r"[\n\r\t\f\b\v\x7f]", str(output)):
        raise Refusal("--output parameter contains invalid character")
    existing = next(path for path in (output, *output.parents) if path.exists())
    if not existing.is_dir():
        raise Refusal("--output parameter is not a folder")
    if release != "26.0":
        return
    status = existing.stat()
    if existing.resolve() != existing:
        raise Refusal("soft link is not supported for output dir")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise Refusal(f"{existing} is writable by any other users or group users")
    if status.st_uid not in (0, os.getuid()):
        raise Refusal(f"{existing} and the current user have inconsistent permission")
    if not status.st_mode & stat.S_IWUSR:
        raise Refusal("output dir is not writable")


def _program(application):
    name = application[0] if application else ""
    if not (found := shutil.which(name, path=f".{os.pathsep}{os.environ['PATH']}")):
        raise Refusal("application to be profiled is not exist or not executable.")
    return found
