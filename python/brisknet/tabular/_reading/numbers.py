"""Numbers as people write them: with separators, units, multipliers, limits and ranges."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from brisknet.tabular._reading import numerals
from brisknet.tabular._reading.cells import Cells
from brisknet.tabular._reading.doubts import AmbiguityError
from brisknet.tabular._reading.notation import Notation, is_gap, plain_number
from brisknet.tabular._reading.numerals import Written

Mark = Literal["", ".", ","]
PATTERNS: dict[str, Mark] = {"1,234.5": ".", "1.234,5": ","}  # for `column_kinds`

_MULTIPLIERS = {
    **dict.fromkeys(("k", "thousand"), 1e3),
    **dict.fromkeys(("lakh", "lac"), 1e5),
    **dict.fromkeys(("m", "mn", "mio", "million"), 1e6),
    **dict.fromkeys(("cr", "crore"), 1e7),
    **dict.fromkeys(("b", "bn", "billion"), 1e9),
    **dict.fromkeys(("t", "tn", "trillion"), 1e12),
}
_ORDINALS = {"st", "nd", "rd", "th"}
_MOST_UNITS = 5  # more endings than this are no units, but parts of names or addresses
_RARE_UNIT = 0.03  # the share of the rows that other units may have before the column is in doubt


def _fold(unit: str) -> str:
    """Give a unit one spelling, whatever its case, its dots and its plural."""
    unit = unit.casefold().replace(".", "").replace(" ", "")
    return unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit


def _multiplier(written: Written) -> tuple[str, str]:
    """Return the multiplier with which the suffix begins, or "", and the rest of the suffix."""
    first, _, rest = written.suffix.strip().partition(" ")
    if written.has_currency and len(first) > 1 and not first[-1].isalnum():  # as in "45k€"
        first, rest = first[:-1], first[-1] + rest
    return (_fold(first), rest) if _fold(first) in _MULTIPLIERS else ("", written.suffix)


def _split_all(words: Collection[str]) -> dict[str, Written]:
    pairs = ((word, numerals.split(word)) for word in words)
    return {word: parts for word, parts in pairs if parts and numerals.values(parts.numeral)}


def _are_labels(column: Collection[Written]) -> bool:
    """Tell "ward 12" and "V57" beside "E888" from "pH 7.2" and "approx. 80 kg"."""
    labelled = [written for written in column if written.has_label]
    is_measured = any(written.suffix or not written.numeral.isdigit() for written in labelled)
    is_one_label = len({_fold(written.prefix) for written in labelled}) == 1
    return bool(labelled) and not (is_one_label and is_measured and 2 * len(labelled) > len(column))


def are_codes(words: Collection[str]) -> bool:
    """Whether these words' digits are labels: "01234", "V57", "12A", "555-1234", "3 Oak Road"."""
    if any(len(word) > 1 and word.isdigit() and word.startswith("0") for word in words):
        return True
    written = _split_all(words).values()
    if _are_labels(written) and 2 * sum(w.has_label for w in written) > len(written):
        return True
    # A range's ends are mostly of one size, where a telephone number's parts never are.
    bare = [w for w in written if w.start and not (w.prefix or w.suffix)]
    if 2 * sum(len(w.start) > 1 and len(w.start) != len(w.numeral) for w in bare) > len(written):
        return True
    letters = {w.suffix for w in written if len(w.suffix) == 1 and w.suffix.isupper()}
    if len(letters) > 1 and not _MULTIPLIERS.keys() >= set(map(_fold, letters)):
        return True
    return len({_fold(_multiplier(w)[1]) for w in written}) > _MOST_UNITS


@dataclass(frozen=True)
class NumberNotation(Notation):
    """How a column writes numbers.

    Attributes:
        decimal: The decimal mark, or "" if training did not show it.
        units: Those seen, commonest first. A number without one is taken to be in the first.
        letters_multiply: Whether "m" is a million, not a metre, and likewise k, b and t.
    """

    kind = "number"

    decimal: Mark = ""
    units: list[str] = field(default_factory=list)
    letters_multiply: bool = False

    @classmethod
    def resembles(cls, word: str) -> bool:
        return plain_number(word) is not None or bool(_split_all([word]))

    @classmethod
    def learn(cls, cells: Cells, pattern: str | None = None) -> Self:
        are_plain = all(plain_number(word) is not None for word in cells.words)
        if are_plain and pattern not in PATTERNS and not _may_points_group(cells.words):
            return cls()
        written = _split_all(cells.words)
        if _are_labels(written.values()):
            written = {word: parts for word, parts in written.items() if not parts.has_label}
        decimal = PATTERNS.get(pattern or "") or _find_decimal(written)
        notation = cls(decimal, [], _do_letters_multiply(written.values()))
        rows: Counter[str] = Counter()
        examples = {}
        for word, count in zip(cells.words, cells.word_counts(), strict=True):
            if word in written:
                unit = notation._factor_and_unit(written[word])[1]
                rows[unit] += count
                examples[unit] = word
        units = [unit for unit, _ in rows.most_common() if unit]
        # Beside "12%", a bare 0.5 may be a half or half a percent.
        rivals = sorted(rows[unit] for unit in rows if unit or "%" in units)
        if not pattern and sum(rivals[:-1]) > _RARE_UNIT * sum(rivals):
            raise AmbiguityError(
                [examples[unit] for unit, _ in rows.most_common()],
                "which differ in their unit",
                {"number": "to learn each unit's effect", "category": "for labels"},
            )
        return replace(notation, units=units)

    def _factor_and_unit(self, written: Written) -> tuple[float, str]:
        multiplier, rest = _multiplier(written)
        if len(multiplier) == 1 and not self.letters_multiply:
            multiplier, rest = "", written.suffix
        unit = _fold(written.prefix) + _fold("" if rest in _ORDINALS else rest)
        return _MULTIPLIERS.get(multiplier, 1.0), unit

    def parse(self, word: str) -> float | None:
        if self.decimal != "," and (plain := plain_number(word)) is not None:
            return plain
        if not (written := numerals.split(word)):
            return None
        factor, unit = self._factor_and_unit(written)
        end = self._value(written.numeral)
        start = self._value(written.start) if written.start else end
        if start is None or end is None or (unit and unit not in self.units):
            return None
        return written.sign * factor * (start / 2 + end / 2)

    def _value(self, numeral: str) -> float | None:
        found = numerals.values(numeral)
        values = {value for mark, value in found.items() if self.decimal in ("", mark)}
        return values.pop() if len(values) == 1 else None

    def qualifier(self, word: str) -> str:
        if not (written := numerals.split(word)):
            return ""
        unit = self._factor_and_unit(written)[1]
        return written.limit + (unit if unit in self.units[1:] else "")

    def is_gap(self, word: str) -> bool:
        return is_gap(word) or _fold(word) in self.units  # a unit whose number was left out

    def describe(self) -> list[str]:
        return [
            *(f"in {unit}" for unit in self.units[:1]),
            *["decimal comma"] * (self.decimal == ","),
            *["k and M multiply"] * (self.letters_multiply and not self.units),
        ]


def _may_points_group(words: Collection[str]) -> bool:
    """Whether these are like "950" and "1.200", with three digits after every point."""
    decimals = {len(word.partition(".")[2]) for word in words}
    return decimals == {0, 3} and any(len(word) == 3 and word.isdigit() for word in words)


def _find_decimal(written: dict[str, Written]) -> Mark:
    """Return the decimal mark. Only a numeral such as 1,234 or 1.234 can leave it in doubt."""
    readings = {word: numerals.values(parts.numeral) for word, parts in written.items()}
    proven = {mark for found in readings.values() if len(found) == 1 for mark in found}
    unclear = [word for word, found in readings.items() if len(set(found.values())) > 1]
    if unclear and not proven:
        proven = _likely_decimals([written[word] for word in unclear], written.values())
    if len(proven) == 1:
        return "," if "," in proven else "."
    if not unclear:
        return ""
    raise AmbiguityError(
        unclear,
        "in which the mark could be a decimal one or separate thousands",
        {"1,234.5": "for a decimal point", "1.234,5": "for a decimal comma"},
    )


def _likely_decimals(unclear: list[Written], column: Collection[Written]) -> set[str]:
    """Judge by custom, where every mark is followed by exactly three digits."""
    # Whoever writes 950 beside 1,200 is not writing three decimals.
    are_thousands = any(w.numeral.isdigit() for w in column) and any(
        w.numeral.endswith("0") for w in unclear
    )

    may_points_group = _may_points_group([w.numeral for w in column])

    def likely(written: Written) -> set[str]:
        has_comma = "," in written.numeral
        if not (has_comma or written.prefix or written.suffix or may_points_group):
            return {"."}  # as any CSV reader takes it
        # Money has no third decimal in "$1,200" or "1.200 €", but may in "$3.459" or "1,459 €".
        is_money = written.has_currency and bool(written.prefix) == has_comma
        if are_thousands or is_money:
            return {"." if has_comma else ","}
        return {".", ","}

    return set().union(*map(likely, unclear))


def _do_letters_multiply(column: Collection[Written]) -> bool:
    """Tell "45k" and "$3m" from "3m" and "300 K", and "2B" from "2B" beside "3KB"."""
    lettered = [w for w in column if len(_multiplier(w)[0]) == 1]
    if any(w.has_currency for w in lettered or column):
        return True
    rests = {_fold(_multiplier(w)[1]) for w in lettered}
    if any(_fold(_multiplier(w)[1]) not in {"", *rests} for w in column):
        return False
    is_mixed = len({_multiplier(w)[0] for w in lettered}) > 1
    return is_mixed or any(w.suffix.startswith(("k", " k", "K", "M", "B")) for w in lettered)
