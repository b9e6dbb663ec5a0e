"""Keeps a process from changing files, and sees which files it reads, native code included.

A *tracer* process is told of each system call that names a file, by ptrace and a seccomp filter.
Neither needs privileges or namespaces. Read in this order:

1. `client.py`: what the traced process calls.
2. `overlay.py`: the private copies that take the place of the files that it changes.
3. `syscalls.py`, `linux.py`: which calls are traced, and the kernel's interface for that.
4. `tracer.py`: the loop that points each call at the right copy.

`zones.py` and `ownership.py` say where a process may write, and whose a file is.

It guards against accidents, and is no defence against hostile code.
"""
