"""Built engines on disk. An entry is a folder that appears whole or not at all."""

import fcntl
import hashlib
import json
import logging
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fvo_ros.errors import EngineError

log = logging.getLogger(__name__)

_MANIFEST = "manifest.json"


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fvo_ros"
    return Path(os.environ.get("FVO_CACHE") or default)


def checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            total = zlib.crc32(chunk, total)
    return total


@dataclass(frozen=True)
class Entry:
    folder: Path
    key: dict[str, str]

    def _manifest(self, folder: Path) -> bytes:
        files = {path.name: checksum(path) for path in folder.iterdir() if path.name != _MANIFEST}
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
def entry(name: str, key: dict[str, str]) -> Iterator[Entry]:
    """Hold the entry's lock, so that two nodes starting together build it once."""
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]
    folder = cache_folder() / f"{name}-{digest}"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield Entry(folder, key)
    except OSError as error:
        raise EngineError(f"cannot use the engine cache ({error}): set FVO_CACHE to a folder with room") from error
