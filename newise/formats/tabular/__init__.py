"""The one reader of tables in text. It keeps what it concluded, and each can be stated instead."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import IO, TypeAlias

from newise.errors import InputError
from newise.formats.sniffing import find_separator, number
from newise.formats.tabular.form import SEPARATORS, Form
from newise.formats.tabular.heading import Expected, Heading, may_be_header, spelled
from newise.formats.tabular.marks import Decimals
from newise.formats.tabular.rows import Line, Row, lines_of, rows_of

__all__ = ["Column", "Expected", "Form", "Row", "Sheet", "counted"]

Column: TypeAlias = int | str

_FEWEST_SAMPLED, _MOST_SAMPLED = 50, 200
_SAMPLE_SIZE = 2**18


class Sheet:
    """`sample` holds the first rows of data, and `rows` gives them all, once."""

    def __init__(self, name: str, text: IO[str], form: Form, expected: Expected) -> None:
        self.name, self.form = name, form
        top = form.header or (form.first_row or 0) - _FEWEST_SAMPLED // 2
        lines = dropwhile(lambda line: line[0] < top, lines_of(name, text))
        first_lines = list(_sample(lines))
        texts = [text for at, text in first_lines if at >= (form.header or form.first_row or 0)]
        if form.quotes == "literal":
            texts = [text.replace('"', "'") for text in texts]
        self._separator = form.separator or find_separator(texts, expected.names)
        self.decimals = Decimals(self._separator, form.decimal)
        rows = rows_of(chain(first_lines, lines), self._separator, form.quotes)
        sample = list(islice(rows, len(first_lines)))
        if self._separator == " " and not expected.words:
            sample = list(map(_uncommented, sample))

        heading = Heading(sample, expected)
        self.header_row = self._find_header(sample, heading)
        self.header = [" ".join(cell.split()) for cell in self._checked_header()]
        self.sample = list(dropwhile(lambda row: self._is_skipped(row, heading), sample))
        self.above = sample[: len(sample) - len(self.sample)]
        """The titles and the header."""
        self._skipped = [row for row in self.above if row is not self.header_row]
        self._count = self._blank = 0
        cells = self.sample[0].cells if self.sample else []
        self.names = self.header if len(self.header) >= len(cells) else []
        """The header, unless it is too short to be more than a title."""
        self.width = max(len(cells), len(self.names))
        self.rows = self._checked(chain(self.sample, rows))

    def reading(self, *more: str) -> str:
        """What was concluded, in a line. Call it after the last row."""
        [separator] = (name for name, each in SEPARATORS.items() if each == self._separator)
        facts = [counted(self._count, "row")]
        if self.sample and self.sample[0].line > 1:
            facts[0] += f" from line {self.sample[0].line}"
        if self.width > 1:
            facts.append(f"separator {separator}")
        if self.decimals.mark == ",":
            facts.append("decimal comma")
        facts.append(f"header on line {self.header_row.line}" if self.header_row else "no header")
        for row in self._skipped[:2]:
            facts.append(f"skipped line {row.line} ({self._text(row)})")
        if self._skipped[2:]:
            facts.append(f"skipped {counted(len(self._skipped) - 2, 'more line')} above the data")
        if self._blank:
            facts.append(f"skipped {counted(self._blank, 'blank row')}")
        return f"{self.name}: {'; '.join([*facts, *more])}"

    def find(self, column: Column, flag: str) -> int | None:
        """A column by its name or place; None for "none"."""
        text = spelled(column)
        named = [at for at, name in enumerate(self.names) if spelled(name) == text]
        position = number({"first": "0", "last": "-1"}.get(text, text))
        if len(named) == 1 and number(text) is None:
            return named[0]
        if text == "none":
            return None
        if position is None or position not in range(-self.width, self.width):
            raise InputError(
                f"{flag}: {self.name} has no single column {column!r}; give a name from its "
                f"header, first, last, none, or a number from 0 to {self.width - 1}"
            )
        return int(position) % self.width

    def name_of(self, at: int) -> str:
        return self.names[at] if at < len(self.names) else ""

    def column(self, at: int) -> str:
        name = self.name_of(at)
        return f"column {at}" + f" ({name!r:.40})" * bool(name)

    def check_width(self, row: Row, least: int = 0) -> None:
        if not least <= len(row.cells) <= self.width:
            raise InputError(
                f"{self.name}, line {row.line}: {counted(len(row.cells), 'cell')}, where the table "
                f"has {self.width}{self.advice(row)}"
            )

    def advice(self, row: Row) -> str:
        """For an error in `row`, which near the top may be a row that is not data at all."""
        if row not in self.sample[:2] or self.form.first_row:
            return ""
        flag = self.form.prefix
        return f"; if the data start elsewhere, give {flag}header LINE or {flag}first-row LINE"

    def check_first_row_is_data(self) -> None:
        unsettled = not self.header_row and self.form.header is None and not self.form.first_row
        if unsettled and may_be_header(first := self.sample[0], self.sample[1:]):
            flag = f"{self.form.prefix}header"
            raise InputError(
                f"{self.name}, line {first.line}: {self._text(first)} may be an input or a header; "
                f"pass {flag} none for an input, or {flag} {first.line} for a header"
            )

    def _find_header(self, sample: list[Row], heading: Heading) -> Row | None:
        line = self.form.header
        if line is None:
            return heading.header(above=self.form.first_row)
        if line and not (sample and sample[0].line == line):
            raise InputError(f"{self.form.prefix}header: {self.name} has nothing on line {line}")
        return sample[0] if line else None

    def _checked_header(self) -> list[str]:
        return self._without_stray_quote(self.header_row).cells if self.header_row else []

    def _is_skipped(self, row: Row, heading: Heading) -> bool:
        if self.form.first_row:
            return row.line < self.form.first_row
        if self.header_row and row.line <= self.header_row.line:
            return True
        if self.form.header is not None:
            return False
        return heading.is_units(row) if self.header_row else heading.is_title(row)

    def _checked(self, rows: Iterator[Row]) -> Iterator[Row]:
        last_line = None
        for row in dropwhile(lambda row: row.line < (self.form.first_row or 0), rows):
            self._count += 1
            self._blank += row.line - last_line - 1 if last_line else 0
            last_line = row.last_line
            yield self._without_stray_quote(row)

    def _without_stray_quote(self, row: Row) -> Row:
        if row.stray_quote:
            flag = f"{self.form.prefix}quotes"
            raise InputError(
                f"{self.name}, line {row.line}: not valid CSV, or a quote encloses later rows; "
                f"close the quote, or pass {flag} literal if quotes are part of the text"
                + f", or {flag} enclose if the cell goes on"
                * (not self.form.quotes)
            )
        return row

    def _text(self, row: Row) -> str:
        text = self._separator.join(row.cells[:30])
        return repr(text[:30] + "..." * (len(text) > 30))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _sample(lines: Iterator[Line]) -> Iterator[Line]:
    size = 0
    for count, line in enumerate(islice(lines, _MOST_SAMPLED), start=1):
        yield line
        size += len(line[1])
        if size > _SAMPLE_SIZE and count >= _FEWEST_SAMPLED:
            return


def _uncommented(row: Row) -> Row:
    """numpy.savetxt puts # before its header."""
    if not row.cells[0].startswith("#"):
        return row
    cells = [cell for cell in (row.cells[0][1:], *row.cells[1:]) if cell]
    is_text = any(number(cell) is None for cell in cells)
    return row._replace(cells=cells, written=len(cells)) if is_text else row
