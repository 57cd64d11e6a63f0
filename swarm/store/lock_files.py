"""Locks that end with their process, as files in a folder. A file is there only while its lock is held."""

import hashlib
import os
import weakref
from contextlib import suppress
from io import FileIO

from ..errors import require

_open_files: weakref.WeakSet[FileIO] = weakref.WeakSet()


class LockedFile:
    def __init__(self, path: str, file: FileIO) -> None:
        self._path = path
        self._held = {os.getpid(): file}  # So that it is released once, and never by a forked child.

    def release(self) -> None:
        file = self._held.pop(os.getpid(), None)
        if file is None or file.closed:  # The collector may have finalized it first.
            return
        with suppress(OSError):  # While it is held, or it could be another holder's by then.
            os.unlink(self._path)
        with file, suppress(OSError):  # Windows may take its time over a lock that is only closed.
            require("filelock", "store").unlock_descriptor(file.fileno())

    def renew(self) -> None:
        """Nothing but its holder's death frees it."""


def try_lock(folder: str, name: str, mode: int) -> LockedFile | None:
    path = os.path.join(folder, hashlib.sha256(name.encode()).hexdigest())

    def create(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), mode)

    while True:
        _open_files.add(file := FileIO(path, "r+", opener=create))
        if not require("filelock", "store").lock_descriptor(file.fileno(), blocking=False):
            file.close()
            return None
        found = os.fstat(file.fileno())
        if found.st_nlink:
            break
        file.close()  # Its holder removed it after we had opened it.
    if found.st_mode & 0o666 != mode:
        with suppress(PermissionError):  # Another account's, left by a crash.
            os.chmod(path, mode)  # The umask has taken some away.
    return LockedFile(path, file)


def _close_inherited() -> None:
    """Or the child would keep its parent's locks after that had died."""
    for file in list(_open_files):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
