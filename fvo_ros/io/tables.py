"""Text files of numbers as people save them: any line ending, separator, comment or header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from fvo_ros.errors import InputError

MAX_BYTES = 1 << 29
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_COMMENT = re.compile(r"(^|\s)(#|%|//)")
_DECIMAL_COMMAS = re.compile(r"\s*([-+\de]+(,[-+\de]+)?(\s+|$)){2,}", re.IGNORECASE)
_UNIT = re.compile(r"\s*[\[(][^\[(]*?[\])]")
_DATE = re.compile(r"^(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d{1,9})Z? *$", re.MULTILINE)
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    if not path.is_file():
        raise InputError(f"there is no file at {path}")
    if path.stat().st_size > limit:
        raise InputError(f"{path} is past the limit of {limit >> 20} MB for such a file")
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8")
    return text


def natural(path: Path) -> list:
    """A sort key that puts frame2 before frame10."""
    return [Decimal(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", path.name))]


def is_number(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word))


def _split(line: str) -> list[str]:
    line = line.replace('"', "").replace("\N{MINUS SIGN}", "-")
    if ";" in line:
        cells = line.replace(",", ".").split(";")
    elif "," in line and not _DECIMAL_COMMAS.fullmatch(line):
        cells = line.split(",")
    else:
        cells = line.replace(",", ".").split()
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


@dataclass(frozen=True)
class Table:
    path: Path
    header: str  # the last line of words above the numbers that has a name for each column, in lower case
    rows: list[list[str]]
    lines: list[int]
    commas: bool  # whether they separate the values

    @property
    def names(self) -> list[str]:
        return _split(_UNIT.sub("", self.header))

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}")

    def numbers(self, columns: Sequence[int] | None = None) -> np.ndarray:
        cells = self.rows if columns is None else [[row[i] for i in columns] for row in self.rows]
        try:
            return np.array(cells, float)
        except ValueError:
            row, word = next((i, word) for i, row in enumerate(cells) for word in row if not is_number(word))
            raise self.fault(row, f"{word[:40]!r} is not a number") from None

    def stamps(self, column: int = 0) -> np.ndarray:
        """In seconds."""
        if not (finite := np.isfinite(self.numbers([column])[:, 0])).all():
            raise self.fault(int(finite.argmin()), "the stamp is not a finite number")
        unit = re.search(r"(?:time\w*|stamp|\bt) ?[\[(_]([mun]?s)\b", self.header)
        return to_seconds([row[column] for row in self.rows], self.path, unit[1] if unit else "")


def read_table(path: Path) -> Table:
    """Rows begin at the first line that starts with a number, and must all be as wide."""
    rows: list[list[str]] = []
    titles, lines = [], list[int]()
    for number, line in enumerate(text := read_text(path).split("\n"), 1):
        cells = _split(_COMMENT.split(line, 1)[0])
        if cells and (rows or is_number(cells[0])):
            if len(rows) == 1 and len(cells) != len(rows[0]) and not all(map(is_number, rows[0])):
                rows, lines = [], []  # that was a title which starts with a number
            if rows and len(cells) != len(rows[0]):
                raise InputError(f"{path}, line {number}: {len(cells)} values, but line {lines[0]} has {len(rows[0])}")
            rows.append(cells)
            lines.append(number)
        elif not rows:
            titles.append(line.lower().lstrip("#%/ \t"))
    if not rows:
        raise InputError(f"{path} has no line that starts with a number")
    headers = [title for title in titles if len(_split(_UNIT.sub("", title))) == len(rows[0])]
    return Table(path, headers[-1] if headers else "", rows, lines, "," in text[lines[0] - 1])


def to_seconds(words: Sequence[str], source: Path, unit: str = "") -> np.ndarray:
    """Stamps in the stated unit, or else the one that their size leaves no doubt about."""
    values = np.array(words, float)
    step = np.median(np.abs(np.diff(values))) if len(values) > 1 else 0
    # The units in which these would be dates from 2001 to 2096, at a sensor's rate.
    dated = [n for n in _DIGITS.values() if 1e9 <= values.min() / 10**n < 4e9 and step / 10**n < 60]
    if unit:
        digits = _DIGITS[unit]
    elif dated:
        digits = dated[0]
    elif step <= 2:
        digits = 0
    elif step >= 1e6:
        digits = 9
    else:
        raise InputError(
            f"the stamps of {source} are {step:g} apart, which leaves their unit open: "
            "write them in seconds, or name the unit in a header, as in 'time [ms]'"
        )
    # Dividing floats would round twice, and give other stamps than a bag does.
    return np.array([float(Decimal(word).scaleb(-digits)) for word in words]) if digits else values


def read_times(path: Path) -> np.ndarray:
    """One stamp or ISO date a line. Beside a stamp may be a file's name, or numbers if a header names the time."""
    if dates := _DATE.findall(read_text(path)):
        try:
            return np.array(dates, "datetime64[ns]").astype(np.int64) / 1e9
        except ValueError as error:
            raise InputError(f"{path} holds a date that does not exist: {error}") from None
    table = read_table(path)
    named = [i for i, name in enumerate(table.names) if re.search("time|stamp", name)]
    if not named and sum(map(is_number, table.rows[0])) > 1:
        raise table.fault(0, "more than one number: give one stamp a line, with a decimal point")
    return table.stamps(named[0] if named else 0)
