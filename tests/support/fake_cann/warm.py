"""Runs Python commands in forks of one process that has imported torch, which takes over a second.

As a program, this is that process. `site/sitecustomize.py` calls `hand_over` in a new Python, which
then only stands for the fork: it passes on an interrupt, and ends as the fork ends. If it is
killed, so is the fork. The command itself runs unchanged, and imports Triton and torch_npu itself.
"""

import contextlib
import gc
import json
import os
import runpy
import signal
import socket
import sys
import threading

#: The path of the warm process's socket.
VARIABLE = "FAKE_CANN_WARM"


def hand_over(path):
    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.connect(path)
    order = {"argv": sys.orig_argv, "environ": dict(os.environ), "path": sys.path}
    socket.send_fds(link, [json.dumps(order).encode()], [0, 1, 2, os.open(".", os.O_RDONLY)])
    pid = int(link.recv(32))
    signal.signal(signal.SIGINT, lambda *_: os.kill(pid, signal.SIGINT))
    code = int(link.recv(32))
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def serve(path):
    """Returns a connection, in a fork for each one."""
    import torch  # noqa: F401

    gc.freeze()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.bind(path)
        server.listen()
        signal.signal(signal.SIGCHLD, _reap)
        _when_over(lambda: os.read(0, 1), lambda: os._exit(0))  # The tests have ended.
        print("ready", flush=True)
        while True:
            link, _ = server.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return link
            link.close()


def supervise(link):
    """Returns the order in a further fork. This process reports how that fork ends."""
    order, descriptors, *_ = socket.recv_fds(link, 1 << 20, 4)
    pid = os.fork()
    if pid == 0:
        link.close()
        return json.loads(order), descriptors
    link.send(str(pid).encode())
    _when_over(lambda: link.recv(1), lambda: os.kill(pid, signal.SIGKILL))
    _, status = os.waitpid(pid, 0)
    with contextlib.suppress(OSError):
        link.send(str(os.waitstatus_to_exitcode(status)).encode())
    os._exit(0)


def run(order, descriptors):
    *streams, folder = descriptors
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.fchdir(folder)
    for descriptor in descriptors:
        os.close(descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.clear()
    os.environ.update(order["environ"])
    sys.path[:] = [os.path.realpath("."), *order["path"]]
    sys.orig_argv = order["argv"]
    _, option, program, *sys.argv[1:] = order["argv"]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {})


def _reap(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _when_over(wait, then):
    def watch():
        with contextlib.suppress(OSError):
            wait()
        with contextlib.suppress(ProcessLookupError):
            then()

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    run(*supervise(serve(sys.argv[1])))
