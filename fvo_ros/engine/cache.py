"""Built engines on disk. An entry is a folder that appears whole or not at all."""

import fcntl
import hashlib
import json
import logging
import os
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from fvo_ros.errors import EngineError

log = logging.getLogger(__name__)

MAX_IDLE_DAYS = 30
MAX_BYTES = 12 << 30  # a handful of full-size engines
LARGE_FILE = 64 << 20
_MANIFEST = "manifest.json"
_LOCKS = "*-" + "[0-9a-f]" * 16 + ".lock"  # one beside each entry; its time is the entry's last use


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fvo_ros"
    return Path(os.environ.get("FVO_CACHE") or default).expanduser()


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


@dataclass(frozen=True)
class Entry:
    folder: Path
    key: dict[str, str]

    def _manifest(self, folder: Path) -> bytes:
        files = {
            str(path.relative_to(folder)): reduce(lambda total, chunk: zlib.crc32(chunk, total), _chunks(path), 0)
            for path in _files(folder)
            if path.name != _MANIFEST
        }
        return json.dumps({"key": self.key, "files": files}, indent=1, sort_keys=True).encode()

    def is_whole(self) -> bool:
        if not self.folder.exists():
            return False
        manifest = self.folder / _MANIFEST
        if manifest.exists() and manifest.read_bytes() == self._manifest(self.folder):
            return True
        log.warning("the cached engine in %s is stale or damaged", self.folder)
        return False

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder, which becomes the entry unless the block raises."""
        _prune()
        partial = self.folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            yield partial
            (partial / _MANIFEST).write_bytes(self._manifest(partial))
            shutil.rmtree(self.folder, ignore_errors=True)
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)  # so that a read-only cache still serves
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def _prune() -> None:
    """Delete entries that have long been idle, and the least recently used beyond the size limit."""
    used = {}
    for lock in cache_folder().glob(_LOCKS):
        with suppress(OSError):  # another process is pruning too
            used[lock] = lock.stat().st_mtime
    total = 0
    for lock in sorted(used, key=used.__getitem__, reverse=True):
        with suppress(OSError), _locked(lock, wait=False):  # one that is in use stays
            folders = lock.with_suffix(""), lock.with_suffix(".partial")
            total += sum(path.stat().st_size for folder in folders for path in _files(folder))
            if total > MAX_BYTES or time.time() - used[lock] > MAX_IDLE_DAYS * 86400:
                for folder in folders:
                    shutil.rmtree(folder, ignore_errors=True)
                lock.unlink()


@contextmanager
def entry(name: str, key: dict[str, str]) -> Iterator[Entry]:
    """Hold the entry's lock, so that two nodes starting together build it once."""
    folder = cache_folder() / f"{name}-{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]}"
    lock = folder.with_suffix(".lock")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _locked(lock, wait=True):
            with suppress(OSError):
                lock.touch()
            yield Entry(folder, key)
    except OSError as error:
        raise EngineError(f"cannot use the engine cache ({error}): set FVO_CACHE to a folder with room") from error


def _sha256(path: Path) -> str:
    total = hashlib.sha256()
    for chunk in _chunks(path):
        total.update(chunk)
    return total.hexdigest()


def digest(path: Path) -> str:
    """Of a file's whole content. A large file is read only when the file system says that it changed."""
    stat = path.stat()
    if stat.st_size >= LARGE_FILE:
        key = {"file": f"{path.resolve()} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"}
        with suppress(EngineError), entry("digest", key) as memo:
            if not memo.is_whole():
                with memo.replacing() as folder:
                    (folder / "sha256").write_text(_sha256(path))
            return (memo.folder / "sha256").read_text()
    return _sha256(path)
