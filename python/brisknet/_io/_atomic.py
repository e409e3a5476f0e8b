"""Writes a file so that a kill, a full disk or a power cut leaves the old one or the new one."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def as_path(operation: str, path: Any) -> Path:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"{operation}: path must be a str or a Path, not {type(path).__name__}.")
    return Path(os.fsdecode(path))


def check_target(operation: str, path: Any) -> Path:
    """Return the file that `path` leads to, if one may be written there."""
    target = Path(os.path.realpath(as_path(operation, path)))
    if target.is_dir() or os.fsdecode(path).endswith(os.sep):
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


def write(operation: str, path: Any, parts: Iterable[bytes | memoryview]) -> None:
    target = check_target(operation, path)
    # Not `tempfile`, whose files ignore the umask.
    temporary = target.with_name(f".brisknet-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                _inherit_access(file.fileno(), target.stat())
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        message = f"{operation}: {error.strerror}; nothing was changed"
        raise OSError(error.errno, message, str(target)) from None
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _inherit_access(descriptor: int, earlier: os.stat_result) -> None:
    """Let whoever could read the earlier file read this one, as far as the user may decide."""
    with contextlib.suppress(OSError):
        os.fchown(descriptor, -1, earlier.st_gid)
        os.fchown(descriptor, earlier.st_uid, -1)
    with contextlib.suppress(PermissionError):  # some file systems have one mode for all files
        os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode))


def _sync_folder(folder: Path) -> None:
    """A new name lasts only once its folder is on disk."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Write-only folders and some network file systems offer no way to ask for it.
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
