"""A long run says how far it is. test_workers.py has the line in a log."""

import contextlib
import os
import pty
import re
import subprocess

from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def test_on_a_terminal_the_line_is_redrawn_in_place_and_gone_before_the_summary(project):
    project.ops(scale("a"), scale("b"))
    project.tests(driver("a"), name="test_a.py")
    project.tests("import time; time.sleep(2)", driver("b"), name="test_b.py")
    ours, theirs = pty.openpty()
    environment, shown = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(project.command(), stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with contextlib.suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    before, _, after = shown.decode().rpartition("\x1b8")
    assert re.search(r"\r\x1b\[K\[1 done, 1 left, \d:\d\d\] _b: running test_b.py", before)
    assert after.startswith("\x1b[J")
    assert "gate passed" in after
