"""Inputs in CSV. One pass checks every row and leaves the numbers in a scratch file."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Sequence

import numpy as np

from newise.errors import InputError
from newise.formats.inputs.arrays import StoredArray
from newise.formats.inputs.labels import from_cell
from newise.formats.inputs.source import Source, may_be_pixels
from newise.formats.inputs.streams import File, check_count
from newise.formats.scratch import scratch_file
from newise.formats.sniffing import number
from newise.formats.tabular import Column, Expected, Form, Row, Sheet
from newise.formats.tabular.heading import INDEX_NAMES, LABEL_NAMES
from newise.graph.network import Floats, Indices, Shape

_STARTS_AS_NUMBER = re.compile(r"[-+−±~<>≤≥\s]*[.,]?\d")


def open_table(
    file: File,
    shape: Shape,
    form: Form,
    label_column: Column | None,
    ignore_columns: Sequence[Column],
    classes: int | None,
) -> Source:
    size = math.prod(shape)
    sheet = _sheet(file, form, label_column, ignore_columns)
    table = _Table(sheet, size, label_column, ignore_columns)
    stored = _stored(file, table)
    count, width = stored.shape

    pixels = table.whole and may_be_pixels(shape, table.least, table.most)
    skipped = 0
    if width == size + 1:
        table.explain_first_column(pixels, classes)
        skipped = 1
    elif width == size and pixels:
        table.check_no_pixel_is_missing(classes)
    elif width != size and (count * width != size or table.label is not None):
        raise InputError(
            f"{file.name} has {width} columns of values, but the model takes {size}"
            + "; name the others with --label-column and --ignore-columns" * (width > size)
            + "".join(f"; {part}" for part in table.parts())
            + ", unless --label-column or --ignore-columns is none"
            * (width < size and table.guessed)
        )
    if (
        pixels
        and not table.header
        and table.values[skipped] < (table.label or 0) < table.values[-1]
    ):
        raise InputError(
            f"--label-column: column {table.label} of {file.name} lies among the pixels; "
            "columns count from 0"
        )
    sheet.check_first_row_is_data()
    return Source(
        file.name,
        (count, width - skipped),
        lambda start, stop: stored.rows(start, stop)[:, skipped:],
        labels=None if table.label is None else table.labels,
        white=255 if pixels else None,
        decimal=True,
        reading=sheet.reading(*["all one input"] * (width - skipped < size), *table.parts()),
    )


def open_numbers(file: File) -> tuple[StoredArray, str]:
    """A table of values, which may have a name before each row, and how it was read."""
    sheet = _sheet(file, Form(), "none", ())
    is_named = sheet.width > 1 and all(number(row.cell(0)) is None for row in sheet.sample)
    table = _Table(sheet, 1, "none", [0] * is_named)
    stored = _stored(file, table)
    sheet.check_first_row_is_data()
    _check_no_row_is_lost(sheet, table.values, math.prod(stored.shape))
    places = [
        number(row.cell(table.counter)) or 0 for row in sheet.sample if table.counter is not None
    ]
    if places != sorted(places):
        raise InputError(f"{sheet.name}: its first column numbers the rows in another order")
    return stored, sheet.reading(*table.parts())


def _check_no_row_is_lost(sheet: Sheet, columns: Sequence[int], count: int) -> None:
    """A row such as "speed,15 rpm" passes for a header, and what is left might still fit."""
    full = [row for row in sheet.above if len(row.cells) >= sheet.width]
    for row in full:
        cells = [row.cell(at) for at in columns]
        if row is not sheet.header_row or cells != list(map(str, range(len(cells)))):  # pandas
            for cell in filter(_STARTS_AS_NUMBER.match, cells):
                raise InputError(
                    f"{sheet.name}, line {row.line} has {cell!r:.40}, but is not a row of numbers"
                )
    if count == 1 < len(full) and sheet.width > 1:
        raise InputError(f"{sheet.name}, line {full[1].line} has no value")


def _stored(file: File, table: _Table) -> StoredArray:
    scratch = scratch_file(file.cleanup)
    for row in table.sheet.rows:
        scratch.write(table.read(row).tobytes())
    table.sheet.decimals.finish()
    scratch.seek(0)
    shape = len(table.leading), len(table.values)
    return StoredArray(file._replace(stream=scratch, packed=False), shape, np.dtype("d"))


def possible_shapes(
    file: File, form: Form, label: Column | None, ignored: Sequence[Column]
) -> list[Shape]:
    """One input is a row's values or, where there are no labels, may be the whole table's."""
    table = _Table(_sheet(file, form, label, ignored), 1, label, ignored)
    row = (len(table.values),)
    return [row] if table.label is not None else [row, (sum(1 for _ in table.sheet.rows), *row)]


def _sheet(file: File, form: Form, label: Column | None, ignored: Sequence[Column]) -> Sheet:
    sought = [*LABEL_NAMES, *INDEX_NAMES, *map(str, ignored), str(label or "")]
    return Sheet(file.name, file.text(), form, Expected(sought))


class _Table:
    """Gives each column its part, from the header and the first row, and then reads the rows."""

    def __init__(
        self, sheet: Sheet, size: int, label: Column | None, ignored: Sequence[Column]
    ) -> None:
        if not sheet.sample:
            raise InputError(f"{sheet.name} holds no rows of numbers")
        self.sheet, self.first = sheet, sheet.sample[0]
        self.header = sheet.names if len(sheet.names) >= size else []
        self.width = sheet.width
        used = [at for at in range(self.width) if self._name(at) or self.first.cell(at)]
        self.empty = sorted(set(range(self.width)) - set(used))

        self.label = None if label is None else sheet.find(label, "--label-column")
        dropped = {sheet.find(column, "--ignore-columns") for column in ignored}
        self._ignored = [at for at in used if at in dropped and at != self.label]
        self.values = [at for at in used if at not in dropped and at != self.label]
        self._seeks_label, self._seeks_index = label is None, None not in dropped
        self.counter: int | None = None
        stated = len(self.values)
        if self.header:
            self._read_header(size)
        self.guessed = len(self.values) < stated
        if not self.values:
            raise InputError(f"{sheet.name} has no columns of values")

        self.least, self.most, self.whole = math.inf, -math.inf, True
        self.leading, self._highest_last = array("d"), 0.0
        self._labels = array("q")
        self._bad_label: InputError | None = None

    def read(self, row: Row) -> Floats:
        name = self.sheet.name
        self.sheet.check_width(row, least=self.values[-1] + 1)
        for at in self.empty:
            if row.cell(at):
                raise self._bad_cell(self.first, at)
        if self.counter is not None and not _finite(row.cell(self.counter)):
            raise self._bad_cell(row, self.counter)  # Such as a row of totals.
        try:
            values = self.sheet.decimals.read(
                [row.cells[at] for at in self.values], f"{name}, line {row.line}"
            )
        except InputError:
            raise
        except ValueError:
            values = np.array([math.nan])
        if not np.isfinite(values).all():
            cells = {at: self.sheet.decimals.ungrouped(row.cells[at]) for at in self.values}
            wrong = next(at for at in cells if not _finite(cells[at]))
            self.sheet.decimals.check_ungrouped(cells[wrong], f"{name}, line {row.line}")
            raise self._bad_cell(row, wrong)

        self.leading.append(values[0])
        check_count(name, len(self.leading))
        self.least, self.most = min(self.least, values.min()), max(self.most, values.max())
        self.whole = self.whole and bool((values == np.rint(values)).all())
        self._highest_last = max(self._highest_last, values[-1])
        if self.label is not None and self._bad_label is None:
            try:
                self._labels.append(from_cell(self.sheet, row, self.label))
            except InputError as error:
                self._bad_label = error
        return values

    def parts(self) -> list[str]:
        """What became of the columns that are not values."""
        labels = [] if self.label is None else [f"labels in {self.sheet.column(self.label)}"]
        left_out = ", ".join(map(self.sheet.column, sorted(self._ignored)))
        return labels + [f"left out {left_out}"] * bool(left_out)

    def labels(self) -> Indices:
        if self._bad_label is not None:
            raise self._bad_label
        return np.array(self._labels, np.int64)

    def explain_first_column(self, pixels: bool, classes: int | None) -> None:
        """Accepts one column too many if the first is plainly a row number or ERAN's label."""
        highest, most_classes = max(self.leading), classes or math.inf
        is_counter, unlabelled = _counts_up(self.leading), self._seeks_label and self.label is None
        if self._seeks_index and is_counter and (not unlabelled or highest > most_classes):
            self._ignored.append(self.values[0])
            return
        # An image's last pixel is either background or too bright to be a class.
        last_is_pixel = self._highest_last >= most_classes or self._highest_last == 0 < highest
        unnamed = unlabelled and not self.header
        if unnamed and pixels and not is_counter and highest < most_classes and last_is_pixel:
            self.label, self._labels = self.values[0], array("q", map(int, self.leading))
            return
        raise InputError(
            f"{self.sheet.name} has {len(self.values)} columns of values, one more than the model "
            "takes; name it with "
            + "--label-column first (or last), or with " * (self.label is None)
            + "--ignore-columns"
        )

    def check_no_pixel_is_missing(self, classes: int | None) -> None:
        """With one column empty, ERAN's label and the other pixels would pass for an image."""
        padded = self.first.written > len(self.first.cells)
        gaps = [at for at in self.empty if at > self.values[0]] + [self.width] * padded
        unnamed = self._seeks_label and not self.header
        if unnamed and gaps and max(self.leading) < (classes or math.inf):
            raise InputError(
                f"{self.sheet.name}: column {gaps[0]} is empty, and column {self.values[0]} may "
                "hold labels; fill in the missing pixels or, if none is missing, pass "
                "--label-column none"
            )

    def _read_header(self, size: int) -> None:
        """Takes out the columns that are named as labels or as row numbers."""
        if self._seeks_label:
            # A lone y is as likely to be a coordinate.
            names = [name for name in LABEL_NAMES if name != "y" or len(self.values) > size]
            named = [at for at in self.values if self._name(at).lower() in names]
            if len(named) == 1:
                self.label = named[0]
                self.values.remove(self.label)
        if self._seeks_index and self.values and self._name(self.values[0]).lower() in INDEX_NAMES:
            index = self.values.pop(0)
            self._ignored.append(index)
            self.counter = index if _finite(self.first.cell(index)) else None

    def _name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def _bad_cell(self, row: Row, column: int) -> InputError:
        place, cell = (
            f"{self.sheet.name}, line {row.line}, {self.sheet.column(column)}",
            row.cell(column),
        )
        if not cell:
            return InputError(f"{place} is empty")
        hint = "; --ignore-columns leaves a column out" * (row is self.first)
        return InputError(
            f"{place}: {cell!r:.40} is not a finite number{hint}{self.sheet.advice(row)}"
        )


def _finite(cell: str) -> bool:
    value = number(cell)
    return value is not None and math.isfinite(value)


def _counts_up(values: Sequence[float]) -> bool:
    """Whether these are 0, 1, ... or 1, 2, ..."""
    runs = (range(first, first + len(values)) for first in (0, 1))
    return len(values) > 1 and any(list(values) == list(run) for run in runs)
