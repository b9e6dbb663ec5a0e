"""Fixtures that run `triton-sim diagnose` on a capture."""

import json

import pytest

from pytest_triton_sim.cli import main


@pytest.fixture
def diagnose(capsys):
    """`triton-sim diagnose --json`, as the cases of its report."""

    def cases(capture, *options):
        code = main(["diagnose", str(capture), "--json", *map(str, options)])
        printed = capsys.readouterr()
        assert code in (0, 1), printed.err
        return [
            case | {"kernel": kernel["name"], "rules": [it["rule"] for it in case["findings"]]}
            for kernel in json.loads(printed.out)["kernels"]
            for case in kernel["cases"]
        ]

    return cases


@pytest.fixture
def refusal(capsys):
    """The message with which `triton-sim diagnose` refuses a capture."""

    def message(capture, *options):
        assert main(["diagnose", str(capture), *map(str, options)]) == 2
        printed = capsys.readouterr()
        assert printed.out == ""
        return printed.err

    return message
