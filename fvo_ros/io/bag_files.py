"""The messages in a bag's files. The files say all that is needed, so metadata.yaml may be missing or stale."""

import io
import shlex
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from rosbags import rosbag1

from fvo_ros.errors import InputError
from fvo_ros.io.compose import TYPES
from fvo_ros.io.tables import natural

SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active")
_ZSTD = b"\x28\xb5\x2f\xfd"  # no CDR message starts like this
_MAX_RECORD = 1 << 30
_UNPACKERS: dict[bytes, Any] = {b"": io.BufferedReader, b"zstd": zstandard.open, b"lz4": lz4.frame.open}

Raw = tuple[str, int, Any]  # topic, nanoseconds of receipt, bytes
Warn = Callable[[str], None]


class Topic(NamedTuple):
    kind: str  # as in sensor_msgs/msg/Image
    messages: int


class _Trickle(io.BytesIO):
    """A decompressor loses all that it read together with a damaged part, so it gets little at a time."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(min(size, 8192) if size else size)


def _records(file: Any) -> Iterator[tuple[int, bytes]]:
    """An MCAP file's records with its chunks opened, as far as they go. The library drops the whole of a cut chunk."""
    while head := file.read(9):
        opcode, length = struct.unpack("<BQ", head)
        if not opcode or length > _MAX_RECORD:
            raise EOFError
        body = file.read(length)
        if opcode == Opcode.CHUNK:
            (name_bytes,) = struct.unpack_from("<I", body, 28)
            unpack = _UNPACKERS[body[32 : 32 + name_bytes]]
            yield from _records(unpack(_Trickle(body[40 + name_bytes :])))
        elif len(body) == length:
            yield opcode, body


class _Mcap:
    repair = "mcap recover {} -o repaired.mcap"

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path, self.warn = path, warn
        self.topics: dict[str, Topic] = {}
        with self._open() as file:
            if not b"\x89MCAP".startswith(file.read(5)):
                raise InputError(f"{path} is not an MCAP file")
        self.indexed = path.suffix == ".mcap" and self._read_index()
        if not self.indexed:
            self.topics.clear()
            for topic, kind, _ in self._scan():
                _count(self.topics, topic, kind, 1)

    def _read_index(self) -> bool:
        """It is written last, so a cut file has none."""
        with self._open() as file, suppress(Exception):
            summary = SeekingReader(file, record_size_limit=_MAX_RECORD).get_summary()
            if summary and summary.statistics and summary.chunk_indexes:
                for number, count in summary.statistics.channel_message_counts.items():
                    channel = summary.channels[number]
                    _count(self.topics, channel.topic, _kind(channel, summary.schemas.get(channel.schema_id)), count)
                return True
        return False

    def _open(self) -> IO[bytes]:
        return zstandard.open(self.path, "rb") if self.path.suffix == ".zstd" else self.path.open("rb")

    def _scan(self) -> Iterator[tuple[str, str, records.Message]]:
        schemas, channels, held = {}, {}, list[tuple[str, str, records.Message]]()
        with self._open() as file, suppress(Exception):
            file.read(8)
            for opcode, body in _records(file):
                while held:  # a sound record vouches for the message before it
                    yield held.pop()
                stream = ReadDataStream(io.BytesIO(body))
                if opcode == Opcode.SCHEMA:
                    schema = records.Schema.read(stream)
                    schemas[schema.id] = schema
                elif opcode == Opcode.CHANNEL:
                    channel = records.Channel.read(stream)
                    channels[channel.id] = channel.topic, _kind(channel, schemas.get(channel.schema_id))
                elif opcode == Opcode.MESSAGE:
                    message = records.Message.read(stream, len(body))
                    held.append((*channels[message.channel_id], message))
                elif opcode == Opcode.FOOTER:
                    return
        self.warn(f"{self.path.name} is cut short: it is read up to the cut")
        # After a power loss a file may end in zeros, which start somewhere inside its last message.
        yield from (last for last in held if not last[2].data.endswith(bytes(8)))

    def read(self, topics: Collection[str]) -> Iterator[Raw]:
        if not self.indexed:
            yield from ((topic, one.log_time, one.data) for topic, _, one in self._scan() if topic in topics)
            return
        with self._open() as file:
            reader = SeekingReader(file, validate_crcs=True, record_size_limit=_MAX_RECORD)
            yield from ((channel.topic, one.log_time, one.data) for _, channel, one in reader.iter_messages(topics))


def _kind(channel: records.Channel, schema: records.Schema | None) -> str:
    return schema.name if schema and channel.message_encoding == "cdr" else f"{channel.message_encoding} data"


def _count(topics: dict[str, Topic], name: str, kind: str, count: int) -> None:
    if count:
        topics[name] = Topic(kind, count + (topics[name].messages if name in topics else 0))


class _Sqlite:
    repair = "sqlite3 {} .recover | sqlite3 repaired.db3"

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path = self.plain = path
        if path.suffix == ".zstd":  # SQLite cannot read a stream
            self.unpacked = tempfile.NamedTemporaryFile(suffix=".db3")  # noqa: SIM115
            self.plain = Path(self.unpacked.name)
            with zstandard.open(path, "rb") as packed:
                shutil.copyfileobj(packed, self.unpacked)
            self.unpacked.flush()
        counts = dict(self._query("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        self.names, self.topics = {}, dict[str, Topic]()
        for number, name, kind in self._query("SELECT id, name, type FROM topics"):
            self.names[number] = name
            _count(self.topics, name, kind, counts.get(number, 0))

    def _query(self, query: str) -> Iterator[Any]:
        # After a power loss the last messages lie in a log beside the file, which `immutable` would ignore.
        mode = "mode=ro" if Path(f"{self.plain}-wal").exists() else "immutable=1"
        address = f"{self.plain.resolve().as_uri()}?{mode}"
        with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            yield from database.execute(query)

    def read(self, topics: Collection[str]) -> Iterator[Raw]:
        wanted = ",".join(str(int(number)) for number, name in self.names.items() if name in topics)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({wanted}) ORDER BY timestamp"
        return ((self.names[number], time, data) for number, time, data in self._query(query))


class _Ros1:
    repair = "rosbag reindex {}"

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        with rosbag1.Reader(path) as reader:
            for one in reader.connections:
                kind = one.msgtype.replace("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage")
                _count(self.topics, one.topic, kind, one.msgcount)

    def read(self, topics: Collection[str]) -> Iterator[Raw]:
        with rosbag1.Reader(self.path) as reader:
            wanted = [one for one in reader.connections if one.topic in topics]
            yield from ((one.topic, time, data) for one, time, data in reader.messages(wanted))


@contextmanager
def _damage(path: Path, repair: str) -> Iterator[None]:
    """On a damaged file the libraries raise whatever their parsing runs into."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        cause, command = str(error).rstrip(".")[:200], repair.format(shlex.quote(str(path).removesuffix(".zstd")))
        raise InputError(f"{path} is cut short or damaged ({cause}): repair it with `{command}`") from error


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
        except Exception as error:
            raise InputError(f"a message on {self.topic} is not a whole {self.kind} ({error})") from None


def bag_files(path: Path) -> list[Path]:
    """The file itself or a folder's parts in order; none if it is no bag."""
    found = {file for file in (path.iterdir() if path.is_dir() else [path]) if file.name.lower().endswith(SUFFIXES)}
    # A part may lie beside its own unpacked copy.
    return sorted((file for file in found if file.is_file() and file.with_suffix("") not in found), key=natural)


class BagFiles:
    def __init__(self, paths: list[Path], warn: Warn) -> None:
        readers: dict[str, Any] = {".mcap": _Mcap, ".db3": _Sqlite, ".bag": _Ros1}
        self._parts, self.topics = [], dict[str, Topic]()
        for path in paths:
            reader = readers[Path(path.name.lower().removesuffix(".zstd").removesuffix(".active")).suffix]
            with _damage(path, reader.repair):
                self._parts.append(part := reader(path, warn))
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
                with _damage(part.path, part.repair):
                    for topic, time, data in part.read(wanted):
                        yield Message(topic, time / 1e9, part.topics[topic].kind, data, isinstance(part, _Ros1))
