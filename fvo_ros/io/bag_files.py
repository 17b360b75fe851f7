"""The messages in a bag's files. The files say all that is needed, so metadata.yaml may be missing or stale."""

import shlex
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import zstandard
from mcap import records
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from rosbags import rosbag1
from rosbags.serde import SerdeError

from fvo_ros.errors import InputError
from fvo_ros.io.compose import TYPES
from fvo_ros.io.tables import natural

SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active")
_ZSTD = b"\x28\xb5\x2f\xfd"  # no CDR message starts like this
_MAX_RECORD = 1 << 30
# What the MCAP reader and its decompressors raise on a file that stops or turns to noise.
_BROKEN = (McapError, zstandard.ZstdError, struct.error, ValueError, RuntimeError, KeyError, OverflowError)

Raw = tuple[str, int, Any]  # topic, nanoseconds of receipt, bytes
Warn = Callable[[str], None]


class Topic(NamedTuple):
    kind: str  # as in sensor_msgs/msg/Image
    messages: int


class _Mcap:
    def __init__(self, path: Path, warn: Warn) -> None:
        self.path, self.warn = path, warn
        self.topics: dict[str, Topic] = {}
        self.indexed = False
        summary = None
        with self._open() as file:
            if file.read(5) != b"\x89MCAP":
                if path.stat().st_size >= 5:
                    raise InputError(f"{path} is not an MCAP file")
            elif path.suffix == ".mcap":
                try:
                    file.seek(0)
                    summary = SeekingReader(file, record_size_limit=_MAX_RECORD).get_summary()
                except (*_BROKEN, OSError):
                    summary = None  # the index is written last, so a cut file has none
        if summary and summary.statistics and summary.chunk_indexes:
            self.indexed = True
            for number, count in summary.statistics.channel_message_counts.items():
                channel = summary.channels[number]
                _count(self.topics, channel.topic, _kind(channel, summary.schemas.get(channel.schema_id)), count)
        else:
            for topic, kind, _ in self._scan():
                _count(self.topics, topic, kind, 1)

    def _open(self) -> IO[bytes]:
        return zstandard.open(self.path, "rb") if self.path.suffix == ".zstd" else self.path.open("rb")

    def _scan(self) -> Iterator[tuple[str, str, records.Message]]:
        schemas, channels = {}, {}
        with self._open() as file:
            try:
                for record in StreamReader(file, validate_crcs=True, record_size_limit=_MAX_RECORD).records:
                    if isinstance(record, records.Schema):
                        schemas[record.id] = record
                    elif isinstance(record, records.Channel):
                        channels[record.id] = record.topic, _kind(record, schemas.get(record.schema_id))
                    elif isinstance(record, records.Message):
                        yield *channels[record.channel_id], record
            except _BROKEN:
                self.warn(f"{self.path.name} is cut short: it is read up to the cut")

    def read(self, topics: Collection[str]) -> Iterator[Raw]:
        if not self.indexed:
            yield from ((topic, one.log_time, one.data) for topic, _, one in self._scan() if topic in topics)
            return
        with self._open() as file:
            try:
                for _, channel, one in SeekingReader(file, record_size_limit=_MAX_RECORD).iter_messages(topics):
                    yield channel.topic, one.log_time, one.data
            except _BROKEN as error:
                raise InputError(f"{self.path} is damaged ({error}): repair it with `mcap recover`") from None


def _kind(channel: records.Channel, schema: records.Schema | None) -> str:
    return schema.name if schema and channel.message_encoding == "cdr" else f"{channel.message_encoding} data"


def _count(topics: dict[str, Topic], name: str, kind: str, count: int) -> None:
    if count:
        topics[name] = Topic(kind, count + (topics[name].messages if name in topics else 0))


class _Sqlite:
    def __init__(self, path: Path, warn: Warn) -> None:
        self.path = self.plain = path
        if path.suffix == ".zstd":  # SQLite cannot read a stream
            self.unpacked = tempfile.NamedTemporaryFile(suffix=".db3")  # noqa: SIM115
            self.plain = Path(self.unpacked.name)
            with zstandard.open(path, "rb") as packed:
                try:
                    shutil.copyfileobj(packed, self.unpacked)
                except zstandard.ZstdError as error:
                    raise InputError(f"{path} cannot be unpacked: {error}") from None
            self.unpacked.flush()
        counts = dict(self._query("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        self.names, self.topics = {}, dict[str, Topic]()
        for number, name, kind in self._query("SELECT id, name, type FROM topics"):
            self.names[number] = name
            _count(self.topics, name, kind, counts.get(number, 0))

    def _query(self, query: str) -> Iterator[Any]:
        # After a power loss the last messages lie in a log beside the file, which `immutable` would ignore.
        mode = "mode=ro" if Path(f"{self.plain}-wal").exists() else "immutable=1"
        try:
            address = f"{self.plain.resolve().as_uri()}?{mode}"
            with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
                yield from database.execute(query)
        except sqlite3.Error as error:
            quoted = shlex.quote(str(self.path).removesuffix(".zstd"))
            raise InputError(
                f"{self.path} is cut short or damaged ({error}): "
                f"repair it with `sqlite3 {quoted} .recover | sqlite3 repaired.db3`"
            ) from None

    def read(self, topics: Collection[str]) -> Iterator[Raw]:
        wanted = ",".join(str(int(number)) for number, name in self.names.items() if name in topics)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({wanted}) ORDER BY timestamp"
        return ((self.names[number], time, data) for number, time, data in self._query(query))


class _Ros1:
    def __init__(self, path: Path, warn: Warn) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        try:
            with rosbag1.Reader(path) as reader:
                for one in reader.connections:
                    kind = one.msgtype.replace("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage")
                    _count(self.topics, one.topic, kind, one.msgcount)
        except (rosbag1.ReaderError, ValueError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        cause = str(error).rstrip(".")
        return InputError(f"{self.path} is not a whole ROS 1 bag ({cause}): if it was cut, run `rosbag reindex` on it")

    def read(self, topics: Collection[str]) -> Iterator[Raw]:
        try:
            with rosbag1.Reader(self.path) as reader:
                wanted = [one for one in reader.connections if one.topic in topics]
                yield from ((one.topic, time, data) for one, time, data in reader.messages(wanted))
        except (rosbag1.ReaderError, ValueError, RuntimeError, OSError) as error:
            raise self._damaged(error) from None


@dataclass(frozen=True)
class Message:
    topic: str
    received: float
    kind: str
    data: Any
    ros1: bool

    def decode(self) -> Any:
        """With ROS 2's field names, whichever ROS recorded it."""
        data = self.data
        try:
            if self.ros1:
                data = TYPES.ros1_to_cdr(data, self.kind)
            elif data[:4] == _ZSTD:
                data = zstandard.ZstdDecompressor().stream_reader(data).read()
            return TYPES.deserialize_cdr(data, self.kind)
        except (SerdeError, AssertionError, IndexError, *_BROKEN) as error:
            raise InputError(f"a message on {self.topic} is not a whole {self.kind} ({error})") from None


def bag_files(path: Path) -> list[Path]:
    """The file itself or a folder's parts in order; none if it is no bag."""
    found = {file for file in (path.iterdir() if path.is_dir() else [path]) if file.name.lower().endswith(SUFFIXES)}
    # A part may lie beside its own unpacked copy.
    return sorted((file for file in found if file.is_file() and file.with_suffix("") not in found), key=natural)


class BagFiles:
    def __init__(self, paths: list[Path], warn: Warn) -> None:
        readers: dict[str, Any] = {".mcap": _Mcap, ".db3": _Sqlite, ".bag": _Ros1}
        self._parts = [
            readers[Path(path.name.lower().removesuffix(".zstd").removesuffix(".active")).suffix](path, warn)
            for path in paths
        ]
        self.topics: dict[str, Topic] = {}
        for part in self._parts:
            for name, topic in part.topics.items():
                _count(self.topics, name, *topic)

    def of_kind(self, *kinds: str) -> list[str]:
        """The topics whose type has one of these short names."""
        return sorted(
            name for name, (kind, _) in self.topics.items() if kind in TYPES.types and kind.split("/")[-1] in kinds
        )

    def read(self, *topics: str) -> Iterator[Message]:
        for part in self._parts:
            if wanted := [topic for topic in topics if topic in part.topics]:
                for topic, time, data in part.read(wanted):
                    yield Message(topic, time / 1e9, part.topics[topic].kind, data, isinstance(part, _Ros1))
