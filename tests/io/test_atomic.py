"""Writing a file leaves the old one or the new one, on any file system."""

import errno
import os
import signal
import stat
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import brisknet as bk
from brisknet._io import _atomic
from support import assert_same_weights, regression, regressor, run_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def failing(code):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    return fail


@posix_only
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(path):
    umask = os.umask(0o027)
    try:
        regressor().save(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        path.chmod(0o664)
        regressor().save(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o664
    finally:
        os.umask(umask)


@posix_only
def test_a_link_is_followed(path, tmp_path):
    link = tmp_path / "latest"
    link.symlink_to(path)
    regressor(seed=3).save(str(link))
    assert link.is_symlink()
    assert bk.load(path).seed == 3


def test_a_bad_path_is_named(tmp_path):
    net = regressor()
    for target, error, match in [
        (tmp_path, IsADirectoryError, "not a folder"),
        (f"{tmp_path}/absent/", IsADirectoryError, "not a folder"),
        (tmp_path / "absent" / "model", FileNotFoundError, "create the folder"),
        (3, TypeError, "str or a Path"),
    ]:
        with pytest.raises(error, match=match):
            net.save(target)
    with pytest.raises(FileNotFoundError):
        bk.load(tmp_path / "absent")


@posix_only
def test_the_data_is_on_disk_before_the_name_and_the_name_before_returning(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), path.exists())))
    regressor().save(path)
    (file, was_named), (folder, is_named) = synced
    assert (file.st_ino, file.st_size) == (path.stat().st_ino, path.stat().st_size)
    assert folder.st_ino == path.parent.stat().st_ino
    assert (was_named, is_named) == (False, True)


def test_a_full_disk_leaves_the_earlier_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    regressor(seed=1).save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left on device; nothing was changed"):
        regressor(seed=2).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert bk.load(path).seed == 1


@posix_only
def test_a_kill_in_mid_write_leaves_the_earlier_file(path):
    regressor(seed=1).save(path)
    result = run_python(f"""
        import resource, signal, sys
        import brisknet as bk
        sys.dont_write_bytecode = True
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        bk.Network([bk.Dense(100)], 100).save({str(path)!r})
    """)
    assert result.returncode == -signal.SIGXFSZ
    assert bk.load(path).seed == 1


def test_an_exit_in_mid_write_leaves_the_earlier_file(path):
    regressor(seed=1).save(path)
    result = run_python(f"""
        import os
        from brisknet._io import _atomic
        def parts():
            yield bytes(10**6)
            os._exit(7)
        _atomic.write("save", {str(path)!r}, parts())
    """)
    assert result.returncode == 7
    assert bk.load(path).seed == 1


def test_a_file_that_is_being_read_is_replaced(path):
    regressor(seed=1).save(path)
    net = regressor(seed=2)
    with path.open("rb") as reader:
        threading.Timer(0.3, reader.close).start()
        net.save(path)
    assert bk.load(path).seed == 2


@posix_only
def test_a_pipe_is_not_replaced(path):
    os.mkfifo(path)
    with pytest.raises(ValueError, match="regular file"):
        regressor().save(path)


@pytest.mark.parametrize("name", ["größe 模型 🙂", "n" * 100])
def test_a_name_may_have_any_letters(name, tmp_path):
    (tmp_path / "папка").mkdir()
    path = tmp_path / "папка" / name
    for seed, spelling in enumerate([path, str(path), os.fsencode(path)]):
        regressor(seed=seed).save(spelling)
        assert bk.load(spelling).seed == seed
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("call", "code"),
    [
        *(("fchmod", code) for code in ("EOPNOTSUPP", "ENOSYS", "EINVAL", "EPERM", "EIO")),
        *(("fchown", code) for code in ("EOPNOTSUPP", "EINVAL", "EPERM")),
        *(("fsync", code) for code in ("EOPNOTSUPP", "ENOSYS", "EINVAL")),
    ],
)
def test_a_fit_is_saved_where_the_file_system_lacks_an_operation(call, code, path, monkeypatch):
    monkeypatch.setattr(os, call, failing(getattr(errno, code)), raising=False)
    net = regressor()
    net.fit(*regression(20), epochs=3, callbacks=bk.Checkpoint(path))
    assert_same_weights(bk.load(path), net)
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_a_private_file_stays_private_without_fchmod(path, monkeypatch):
    path.touch(0o600)
    monkeypatch.setattr(os, "fchmod", failing(errno.EOPNOTSUPP))
    regressor().save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("code", [errno.EACCES, errno.EBADF, errno.EPERM, errno.EIO])
def test_a_folder_that_cannot_be_flushed_is_no_failure(code, path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            failing(code)()

    monkeypatch.setattr(os, "fsync", fsync)
    regressor(seed=1).save(path)
    assert bk.load(path).seed == 1


@pytest.fixture
def windows(monkeypatch):
    """Act as Windows does: a file is not replaced until its `readers` have gone, one a pause."""
    readers = []
    replace = Path.replace
    monkeypatch.delattr(os, "fchown", raising=False)
    monkeypatch.delattr(os, "fchmod", raising=False)
    monkeypatch.setattr(_atomic, "sys", types.SimpleNamespace(platform="win32"))
    monkeypatch.setattr(_atomic, "time", types.SimpleNamespace(sleep=lambda _: readers.pop()))
    monkeypatch.setattr(
        Path, "replace", lambda *paths: failing(errno.EACCES)() if readers else replace(*paths)
    )
    return readers


def test_on_windows_a_save_waits_for_a_reader(windows, path):
    regressor(seed=1).save(path)
    windows.extend(range(3))
    regressor(seed=2).save(path)
    assert bk.load(path).seed == 2


def test_on_windows_a_file_that_stays_open_is_named_and_kept(windows, path):
    regressor(seed=1).save(path)
    windows.extend(range(100))
    with pytest.raises(PermissionError, match=r"in use.*nothing was changed.*model"):
        regressor(seed=2).save(path)
    assert bk.load(path).seed == 1
    assert list(path.parent.iterdir()) == [path]


def at_line(count, action):
    """Return a trace function that acts as a signal would, at some line of the writing."""
    lines = iter(range(10**6))

    def trace(frame, event, argument):
        if frame.f_code.co_filename != _atomic.__file__:
            return None
        if event == "line" and next(lines) == count:
            action()
        return trace

    return trace


@pytest.mark.parametrize("handler_exits", [False, True])
def test_a_handler_may_save_at_any_moment_of_a_save(handler_exits, path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    interrupted, handlers = regressor(seed=1), regressor(seed=2)
    seen = []

    def handler():
        handlers.save(path)
        seen.append(bk.load(path).seed)
        if handler_exits:
            raise SystemExit

    def save(line):
        sys.settrace(at_line(line, handler))
        try:
            interrupted.save(path)
        except SystemExit:
            assert bk.load(path).seed == 2

    for line in range(1000):
        # Unlike a signal, a trace function can raise while the interpreter is leaving an `except`
        # block. That error then stays the thread's current one, so each try has its own thread.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(save, line).result()
        assert bk.load(path).seed in (1, 2)
        if len(seen) == line:
            break
    assert len(seen) > 20
    assert set(seen) == {2}
    assert sys.exception() is None


def test_a_handler_may_save_in_the_middle_of_the_first_save(path):
    """It would find half-imported modules if the first save imported any."""
    result = run_python(f"""
        import sys
        import brisknet as bk
        net = bk.Network([bk.Dense(1)], 1)
        before = set(sys.modules)
        net.save({str(path)!r})
        print(sorted(set(sys.modules) - before))
    """)
    assert result.stdout.strip() == "[]"


def test_a_handlers_own_error_comes_through(path, monkeypatch):
    def alarm(descriptor):
        raise TimeoutError("out of time")

    monkeypatch.setattr(os, "fsync", alarm)
    with pytest.raises(TimeoutError, match="out of time"):
        regressor().save(path)
    assert list(path.parent.iterdir()) == []
