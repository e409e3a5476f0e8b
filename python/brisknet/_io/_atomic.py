"""Writes a file so that a kill, a full disk or a power cut leaves the old one or the new one.

No lock is held, so a signal handler may write a file that it has interrupted the writing of.
"""

import contextlib
import errno
import functools
import os
import stat
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

if sys.platform == "darwin":
    import fcntl

# How a file system says that it has no such operation, as network and FUSE mounts often do.
_UNSUPPORTED = frozenset({errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP})
# Windows replaces no file that is open, and virus scanners and indexers open every new one briefly.
# These pauses, in seconds, add up to about five.
_PAUSES = tuple(0.01 * 2**attempt for attempt in range(9))


def as_path(operation: str, path: Any) -> Path:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"{operation}: path must be a str or a Path, not {type(path).__name__}.")
    return Path(os.fsdecode(path))


def check_target(operation: str, path: Any) -> Path:
    """Return the file that `path` leads to, if one may be written there."""
    target = Path(os.path.realpath(as_path(operation, path)))
    if target.is_dir() or os.fsdecode(path).endswith((os.sep, "/")):
        raise OSError(errno.EISDIR, f"{operation}: name a file, not a folder", str(target))
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, f"{operation}: create the folder first", str(target.parent))
    # A rename would replace these too, where writing to them would not.
    if target.exists() and not target.is_file():
        raise ValueError(f"{operation}: {target} is a device or a pipe. Name a regular file.")
    for place in (target, target.parent):
        if place.exists() and not os.access(place, os.W_OK):
            raise OSError(errno.EACCES, f"{operation}: no permission to write", str(place))
    return target


def write(operation: str, path: Any, parts: Iterable[bytes]) -> None:
    """Replace the file at `path`. Of writes that overlap, the last to finish stays, whole."""
    target = check_target(operation, path)
    # Not `tempfile`, whose files ignore the umask.
    temporary = target.with_name(f".brisknet-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=functools.partial(_create_like, target)) as file:
            file.writelines(parts)
            file.flush()
            _sync_file(file.fileno())
        _replace(temporary, target)
    except OSError as error:
        if error.errno is None:  # not the system's, but such as a signal handler's TimeoutError
            raise
        message = f"{operation}: {error.strerror}; nothing was changed"
        raise OSError(error.errno, message, str(target)) from None
    finally:
        with contextlib.suppress(OSError):  # which would hide the first error
            temporary.unlink()
    _sync_folder(target.parent)


def _create_like(target: Path, name: str, flags: int) -> int:
    """Create a file for those who could read `target`, as far as the system allows, and no more."""
    try:
        earlier = target.stat()
    except FileNotFoundError:
        return os.open(name, flags, 0o666)
    mode = stat.S_IMODE(earlier.st_mode)
    descriptor = os.open(name, flags, mode)
    if sys.platform != "win32":  # where a new file takes its folder's access list
        # Only root gives a file away, and some file systems have one owner and mode for all.
        with contextlib.suppress(OSError):
            os.fchown(descriptor, -1, earlier.st_gid)
            os.fchown(descriptor, earlier.st_uid, -1)
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, mode)  # gives back what the umask took
    return descriptor


def _sync_file(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:  # any other error means that data was lost
            raise
    if sys.platform == "darwin":  # whose fsync leaves the data in the drive's cache
        with contextlib.suppress(OSError):  # only some file systems can do more
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _replace(temporary: Path, target: Path) -> None:
    if sys.platform != "win32":
        temporary.replace(target)
        return
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            temporary.replace(target)
            return
        time.sleep(pause)
    raise OSError(errno.EACCES, "the file is protected or in use. Close it or name another")


def _sync_folder(folder: Path) -> None:
    """Ask for the new name to reach the disk.

    Windows, write-only folders and many mounts refuse, each with an error of its own. The file
    is in place by now, so that is no reason to end a fit.
    """
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
