"""Locks that end with their process, as files in a folder. A file is there only while its lock is held."""

import hashlib
import os
import sys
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


def try_lock(database: str, name: str) -> LockedFile | None:
    """The locks are beside the database's file, and for whoever may use that."""
    model, folder = os.stat(database), f"{database}-locks"
    path, mode = os.path.join(folder, hashlib.sha256(name.encode()).hexdigest()), model.st_mode & 0o666

    def create(path: str, flags: int) -> int:
        flags |= os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
        with suppress(FileNotFoundError):
            return os.open(path, flags, mode)
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
            may_enter = (mode & 0o444) >> 2
            _share(folder, mode | may_enter, model)
        return os.open(path, flags, mode)

    while True:
        _open_files.add(file := FileIO(path, "r+", opener=create))
        if not require("filelock", "store").lock_descriptor(file.fileno(), blocking=False):
            file.close()
            return None
        found = os.fstat(file.fileno())
        if found.st_nlink:
            break
        file.close()  # Its holder removed it after we had opened it.
    is_alike = (found.st_mode & 0o666, found.st_uid, found.st_gid) == (mode, model.st_uid, model.st_gid)
    if not is_alike and found.st_nlink == 1:  # With a second name, it is some other file.
        _share(file.fileno(), mode, model)
    return LockedFile(path, file)


def _share(path: str | int, mode: int, model: os.stat_result) -> None:
    """Whatever the umask, and whoever made it. Only root may give it away."""
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chmod(path, mode)
            os.chown(path, model.st_uid if os.geteuid() == 0 else -1, model.st_gid)


def _close_inherited() -> None:
    """Or the child would keep its parent's locks after that had died."""
    for file in list(_open_files):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
