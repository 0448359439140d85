"""A write that has been confirmed survives a power loss, under POSIX's guarantees for fsync."""

import errno
import os
import stat

import pytest

import somwatch


class SyncRecorder:
    """Records the inodes and directory entries that `os.fsync` has made durable."""

    def __init__(self, root):
        self._root = root
        self._fsync = os.fsync
        self._file_sizes = {}
        self._directory_entries = {}

    def record_fsync(self, descriptor):
        self._fsync(descriptor)
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            with os.scandir(descriptor) as entries:
                self._directory_entries[status.st_ino] = {e.name: e.inode() for e in entries}
        else:
            self._file_sizes[status.st_ino] = status.st_size

    def is_linked(self, path):
        """Whether every directory entry from the root down to `path` is durable."""
        entries = self._directory_entries.get(path.parent.stat().st_ino, {})
        return path == self._root or (
            entries.get(path.name) == path.stat().st_ino and self.is_linked(path.parent)
        )

    def is_durable(self, path):
        status = path.stat()
        return self._file_sizes.get(status.st_ino) == status.st_size and self.is_linked(path)


@pytest.fixture
def recorder(tmp_path, monkeypatch):
    recorder = SyncRecorder(tmp_path)
    monkeypatch.setattr(os, "fsync", recorder.record_fsync)
    return recorder


def test_verdict_is_durable_when_confirmed(plant, recorder, tmp_path):
    with plant.serving():
        assert recorder.is_linked(tmp_path / "state")
        assert plant.judge(plant.event(s3=10), "fault").status == 200
        paths = [path for path in tmp_path.glob("state/versions/p1/*") if path.stat().st_size]
        assert paths
        assert [path for path in paths if not recorder.is_durable(path)] == []


def test_model_saved_in_new_directories_is_durable(plant, recorder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in ("create", "replace"):
        somwatch.load("models/p1.somw").save("site/pumps/p1.somw")
        assert recorder.is_durable(tmp_path / "site/pumps/p1.somw")


def test_directory_sync_error_is_raised_unless_unsupported(plant, tmp_path, monkeypatch):
    def fail_on_directory(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(error_code, os.strerror(error_code))

    monitor = somwatch.load(tmp_path / "models/p1.somw")
    monkeypatch.setattr(os, "fsync", fail_on_directory)
    error_code = errno.EINVAL
    monitor.save(tmp_path / "copy.somw")
    assert (tmp_path / "copy.somw").is_file()
    error_code = errno.EIO
    with pytest.raises(OSError, match="Input/output error"):
        monitor.save(tmp_path / "copy.somw")
