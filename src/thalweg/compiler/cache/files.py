"""A file that a cost reads as data."""

import os
import time

# A file system's clock is this coarse at worst, so a second write within it may leave the same times.
TICK_SECONDS = 2.0


class WatchedFile:
    """Raises OSError if it can't be read. A relative path follows the working directory."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._status: tuple[int, ...] | None = None
        self._digest = self._read(os.stat(path))

    def _read(self, status: os.stat_result) -> bytes:
        import hashlib  # Few costs read a file, and it is slow to load.

        self._is_settled = time.time() - max(status.st_mtime, status.st_ctime) > TICK_SECONDS
        with open(self.path, "rb") as file:
            return hashlib.file_digest(file, "sha1").digest()

    def is_unchanged(self) -> bool:
        try:
            status = os.stat(self.path)
            marks = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if marks != self._status and self._read(status) != self._digest:
                return False
        except OSError:
            return False
        self._status = marks if self._is_settled else None
        return True
