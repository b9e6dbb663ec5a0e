"""An interrupt costs no time or memory that grows with the run."""

import types

import pytest

from pytest_triton_sim.plugin.running import Running


class Recordings:
    """Stands for a run's state, whose `repr` grows with the square of a test's variants."""

    printed = 0

    def __repr__(self):
        Recordings.printed += 1
        return "recordings"


@pytest.mark.parametrize("kind", [KeyboardInterrupt, RuntimeError])
def test_pytest_prints_no_argument_of_the_functions_that_were_running(kind):
    def measure(recordings):
        raise kind

    def result(kernel):
        try:
            measure(Recordings())
        except kind as error:
            raise kind from error

    running = Running(None, result, None)
    with pytest.raises(kind) as raised:
        running._run(types.SimpleNamespace(kernel=None, stash={}))
    assert "in measure" in str(raised.getrepr(funcargs=True, style="short"))
    raised.getrepr(funcargs=True, style="long")
    assert Recordings.printed == 0
