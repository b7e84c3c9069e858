"""CSV files as spreadsheets save them, and as they can safely open them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from bs4 import UnicodeDammit

from cnngrader.common.errors import UserError

MAX_BYTES = 20 * 10**6
HEADER_WITHIN = 20  # rows
EXCEL_ENCODINGS = ["utf-8", "windows-1252"]  # and whatever a byte-order mark names
SAVE_AS = 'Save it as "CSV UTF-8".'
_FORMULA = r"(?=\s*[-+=@])"
csv.field_size_limit(MAX_BYTES)


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    header: list[str]
    rows: dict[int, list[str]]  # by the number that a spreadsheet shows; none is empty or short
    above: dict[int, list[str]]  # a title, or rows that were sorted past the header

    def column(self, *titles: str) -> int | None:
        """The column with the first of these titles that there is."""
        have = list(map(fold, self.header))
        title = next((title for title in map(fold, titles) if title in have), None)
        if title and have.count(title) > 1:
            raise UserError(
                f"{self.path}: two columns are called {self.header[have.index(title)]}."
            )
        return have.index(title) if title else None

    def cell(self, row: list[str], *titles: str) -> str:
        at = self.column(*titles)
        return "" if at is None else re.sub(f"^'{_FORMULA}", "", row[at]).strip()


def read_sheet(
    path: Path, is_header: Callable[[list[str], list[str]], bool], expected: str
) -> Sheet:
    """`is_header` is given a row and the one below it."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES // 10**6} MB.")
    text = UnicodeDammit(path.read_bytes(), user_encodings=EXCEL_ENCODINGS).unicode_markup or ""
    if "\0" in text:
        raise UserError(f"{path} is not a CSV file. {SAVE_AS}")
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        rows: dict[int, list[str]] = {}
        number, broken = 0, False
        try:
            for number, row in enumerate(reader, 1):
                if any(map(str.strip, row)):
                    rows[number] = row
        except csv.Error:
            broken = True
        top = list(rows.items())[:HEADER_WITHIN]
        for (at, header), (_, below) in zip(top, [*top[1:], (0, [])], strict=False):
            if not is_header(header, below):
                continue
            if broken:
                raise UserError(f"{path}, row {number + 1}: a quotation mark is out of place.")
            full = {n: row + [""] * (len(header) - len(row)) for n, row in rows.items()}
            body = {n: row for n, row in full.items() if n > at}
            return Sheet(path, delimiter, header, body, {n: full[n] for n in full if n < at})
    raise UserError(f"{path} has no header row with {expected}.")


def fold(text: str) -> str:
    """Only the letters and digits, in one case and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def plain_id(text: str) -> str:
    """The same however a spreadsheet leaves it: in another case, or 007 as 7 or 7.0."""
    return re.sub(r"^0*(\d+?)(\.0+)?\Z", r"\1", unicodedata.normalize("NFKC", text).casefold())


def number(text: str, *, small: bool = False) -> float:
    """With a decimal point or comma. Unless it is known to be `small`, 1,000 could be either."""
    text = unicodedata.normalize("NFKC", text).strip()
    found = re.fullmatch(r"\+?(\d*|\d{1,3}(?:[., ]\d{3})+(?=[.,]\d))(?:[.,](\d*))?", text)
    if not found or not (found[1] or found[2]):
        raise ValueError(f"{text!r} is not a number of zero or more")
    if not small and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise ValueError(f"{text!r} could be thousands or a fraction: give it two decimals")
    return float(f"0{re.sub('[., ]', '', found[1])}.{found[2] or 0}")


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}".rstrip("0").rstrip(".")


def as_text(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return re.sub(f"^{_FORMULA}", "'", text)


def to_csv(rows: Iterable[Iterable[str]], delimiter: str = ",", *, for_excel: bool = True) -> str:
    """Excel needs a byte-order mark to read UTF-8, and to keep to it when saving."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return "\ufeff" * for_excel + text.getvalue()
