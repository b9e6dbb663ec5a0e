"""Lists Linux's system calls that name a file, with what each does to it."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

AT_EMPTY_PATH = 0x1000
_AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x100, 0x200, 0x400


class Use(enum.Enum):
    """What a call does to the file that it names."""

    LOOK = "asks whether it exists, or for its size, times or mode"
    ENTER = "makes it the current folder"
    READ = "opens or runs it"
    LIST = "opens it as a folder"
    CREATE = "makes it, and fails if it exists"
    REPLACE = "empties it, or makes it"
    WRITE = "may make or change it, and does not read it"
    UPDATE = "may make, read or change it"
    LABEL = "sets its mode, owner, times or attributes"
    REMOVE = "deletes it, unless it is a folder"
    REMOVE_FOLDER = "deletes it, if it is an empty folder"
    MOVE = "gives it another name, or its name to another file"

    @property
    def changes(self) -> bool:
        return self not in (Use.LOOK, Use.ENTER, Use.READ, Use.LIST)


@dataclass(frozen=True)
class Operand:
    """A file that a call names. The numbers are positions among the call's arguments."""

    use: Use
    #: Without a path, the descriptor is the file's own.
    path: int | None
    #: The folder from which a relative path starts. Without one, it is the current folder.
    descriptor: int | None = None
    #: Whether a link at the end of the path is followed.
    follows: bool = True
    #: Whether the path is in a socket's address.
    is_socket: bool = False


@dataclass(frozen=True)
class Syscall:
    """A call's number on x86-64 and on AArch64, which lacks the older calls."""

    numbers: tuple[int, int | None]
    operands: Callable[[Sequence[int]], list[Operand]]
    #: The position of flags in which `AT_EMPTY_PATH` means that it only looks at an open file.
    open_file_flags: int | None = None


def _opening(flags: int, path: int, descriptor: int | None = None) -> list[Operand]:
    if flags & os.O_PATH or flags & os.O_TMPFILE == os.O_TMPFILE:
        use = Use.LOOK
    elif flags & os.O_CREAT and flags & os.O_EXCL:
        use = Use.CREATE
    elif flags & os.O_TRUNC:
        use = Use.REPLACE
    elif flags & os.O_ACCMODE == os.O_WRONLY:
        use = Use.WRITE
    elif flags & (os.O_ACCMODE | os.O_CREAT):
        use = Use.UPDATE
    else:
        use = Use.LIST if flags & os.O_DIRECTORY else Use.READ
    return [Operand(use, path, descriptor, use is not Use.CREATE and not flags & os.O_NOFOLLOW)]


def _plain(x86: int, arm: int | None, *operands: Operand) -> Syscall:
    return Syscall((x86, arm), lambda arguments: list(operands))


def _flagged(x86: int, arm: int, use: Use, flags: int) -> Syscall:
    """A call that takes a folder and a path, and later some `AT_` flags."""

    def operands(arguments: Sequence[int]) -> list[Operand]:
        return [Operand(use, 1, 0, follows=not arguments[flags] & _AT_SYMLINK_NOFOLLOW)]

    return Syscall((x86, arm), operands, flags if use is Use.LOOK else None)


def _entry(use: Use, path: int, descriptor: int | None = None) -> Operand:
    """An operand that is the link itself, if the path ends in one."""
    return Operand(use, path, descriptor, follows=False)


def _linking(arguments: Sequence[int]) -> list[Operand]:
    # A hard link is a way to write to its source.
    source = Operand(Use.UPDATE, 1, 0, follows=bool(arguments[4] & _AT_SYMLINK_FOLLOW))
    return [source, _entry(Use.CREATE, 3, 2)]


def _unlinking(arguments: Sequence[int]) -> list[Operand]:
    return [_entry(Use.REMOVE_FOLDER if arguments[2] & _AT_REMOVEDIR else Use.REMOVE, 1, 0)]


SYSCALLS = {
    "open": Syscall((2, None), lambda arguments: _opening(arguments[1], 0)),
    "openat": Syscall((257, 56), lambda arguments: _opening(arguments[2], 1, 0)),
    "creat": _plain(85, None, Operand(Use.REPLACE, 0)),
    "execve": _plain(59, 221, Operand(Use.READ, 0)),
    "execveat": _flagged(322, 281, Use.READ, 4),
    "chdir": _plain(80, 49, Operand(Use.ENTER, 0)),
    "getcwd": _plain(79, 17),
    "bind": _plain(49, 200, Operand(Use.CREATE, 1, follows=False, is_socket=True)),
    "connect": _plain(42, 203, Operand(Use.LOOK, 1, is_socket=True)),
    "stat": _plain(4, None, Operand(Use.LOOK, 0)),
    "lstat": _plain(6, None, _entry(Use.LOOK, 0)),
    "newfstatat": _flagged(262, 79, Use.LOOK, 3),
    "statx": _flagged(332, 291, Use.LOOK, 2),
    "statfs": _plain(137, 43, Operand(Use.LOOK, 0)),
    "access": _plain(21, None, Operand(Use.LOOK, 0)),
    "faccessat": _plain(269, 48, Operand(Use.LOOK, 1, 0)),
    "faccessat2": _flagged(439, 439, Use.LOOK, 3),
    "readlink": _plain(89, None, _entry(Use.LOOK, 0)),
    "readlinkat": _plain(267, 78, _entry(Use.LOOK, 1, 0)),
    "getxattr": _plain(191, 8, Operand(Use.LOOK, 0)),
    "lgetxattr": _plain(192, 9, _entry(Use.LOOK, 0)),
    "listxattr": _plain(194, 11, Operand(Use.LOOK, 0)),
    "llistxattr": _plain(195, 12, _entry(Use.LOOK, 0)),
    "truncate": _plain(76, 45, Operand(Use.WRITE, 0)),
    "mkdir": _plain(83, None, _entry(Use.CREATE, 0)),
    "mkdirat": _plain(258, 34, _entry(Use.CREATE, 1, 0)),
    "mknod": _plain(133, None, _entry(Use.CREATE, 0)),
    "mknodat": _plain(259, 33, _entry(Use.CREATE, 1, 0)),
    "symlink": _plain(88, None, _entry(Use.CREATE, 1)),
    "symlinkat": _plain(266, 36, _entry(Use.CREATE, 2, 1)),
    "link": _plain(86, None, _entry(Use.UPDATE, 0), _entry(Use.CREATE, 1)),
    "linkat": Syscall((265, 37), _linking),
    "unlink": _plain(87, None, _entry(Use.REMOVE, 0)),
    "rmdir": _plain(84, None, _entry(Use.REMOVE_FOLDER, 0)),
    "unlinkat": Syscall((263, 35), _unlinking),
    "rename": _plain(82, None, _entry(Use.MOVE, 0), _entry(Use.MOVE, 1)),
    "renameat": _plain(264, 38, _entry(Use.MOVE, 1, 0), _entry(Use.MOVE, 3, 2)),
    "renameat2": _plain(316, 276, _entry(Use.MOVE, 1, 0), _entry(Use.MOVE, 3, 2)),
    "chmod": _plain(90, None, Operand(Use.LABEL, 0)),
    "fchmod": _plain(91, 52, Operand(Use.LABEL, None, 0)),
    "fchmodat": _plain(268, 53, Operand(Use.LABEL, 1, 0)),
    "fchmodat2": _flagged(452, 452, Use.LABEL, 3),
    "chown": _plain(92, None, Operand(Use.LABEL, 0)),
    "fchown": _plain(93, 55, Operand(Use.LABEL, None, 0)),
    "lchown": _plain(94, None, _entry(Use.LABEL, 0)),
    "fchownat": _flagged(260, 54, Use.LABEL, 4),
    "utime": _plain(132, None, Operand(Use.LABEL, 0)),
    "utimes": _plain(235, None, Operand(Use.LABEL, 0)),
    "futimesat": _plain(261, None, Operand(Use.LABEL, 1, 0)),
    "utimensat": _flagged(280, 88, Use.LABEL, 3),
    "setxattr": _plain(188, 5, Operand(Use.LABEL, 0)),
    "lsetxattr": _plain(189, 6, _entry(Use.LABEL, 0)),
    "fsetxattr": _plain(190, 7, Operand(Use.LABEL, None, 0)),
    "removexattr": _plain(197, 14, Operand(Use.LABEL, 0)),
    "lremovexattr": _plain(198, 15, _entry(Use.LABEL, 0)),
    "fremovexattr": _plain(199, 16, Operand(Use.LABEL, None, 0)),
}
#: These reach files unseen. They are refused as by an older kernel, which programs allow for.
REFUSED = {"io_uring_setup": 425, "openat2": 437}
#: So are all from this number on, which came after Linux 6.12.
FIRST_UNKNOWN = 463
