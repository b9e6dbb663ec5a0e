"""The inside of a warm process: it waits for orders, and forks for each. See `warm.py`."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import json
import os
import socket
import stat
import sys
import threading
from pathlib import Path
from typing import Any

#: Holds the descriptor of the socket to the parent.
LINK_VARIABLE = "TRITON_SIM_LINK"
MESSAGE_BYTES = 1 << 16

_link: list[socket.socket] = []


def is_warm() -> bool:
    """Whether this process takes its orders from `serve`."""
    if descriptor := os.environ.pop(LINK_VARIABLE, None):
        _take_link(int(descriptor))
    return bool(_link)


def serve(may_fork: bool = True) -> Any:
    """Returns an order in a new fork, or None in this process once there will be no more.

    A process that cannot be forked safely carries out one order itself.
    """
    (link,) = _link
    flush()
    gc.freeze()  # Else each fork's first collection would copy every page.
    link.send(json.dumps(may_fork and _shares_no_state(link)).encode())
    while True:
        data, descriptors, *_ = socket.recv_fds(link, MESSAGE_BYTES, 1)
        if not data:
            return None
        verb, argument = json.loads(data)
        if verb == "poll":
            ended, status = os.waitpid(argument, os.WNOHANG)
            link.send(json.dumps(os.waitstatus_to_exitcode(status) if ended else None).encode())
        elif verb == "run":
            return argument
        elif pid := os.fork():
            os.close(descriptors[0])
            link.send(json.dumps(pid).encode())
        else:
            os.setsid()
            _link.pop().close()
            _take_link(descriptors[0])
            return argument


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):  # A driver may have closed it.
            stream.flush()


def _take_link(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    _link.append(socket.socket(fileno=descriptor))


def _shares_no_state(link: socket.socket) -> bool:
    """Whether forks would lack no thread, and share no device, socket or place in a file."""
    for path in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):  # The listing's own descriptor is closed by now.
            descriptor, mode = int(path.name), path.stat().st_mode
            is_read = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
            is_shared = stat.S_ISSOCK(mode) or (stat.S_ISREG(mode) and is_read)
            if (is_shared and descriptor != link.fileno()) or "davinci" in path.readlink().name:
                return False
    return threading.active_count() == 1
