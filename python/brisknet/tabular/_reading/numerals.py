"""Takes a written number apart: "< $1,200.50 per day" has a limit, a numeral and a unit."""

import functools
import re
import unicodedata
from typing import NamedTuple

from babel.numbers import NumberFormatError, list_currencies, parse_decimal

# Locales that group digits in each of the ways that go with a decimal mark. India's differs.
_LOCALES = {".": ("en_US", "en_IN"), ",": ("de_DE",)}
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}"  # which group digits beside either decimal mark
_DIGITS_TO_ONES = str.maketrans("023456789", "1" * 9)

# This only finds the digits. What they mean is left to Babel.
_NUMERAL = re.compile(rf"((?<![a-z])[.,])?\d([\d.,{_SPACERS}]*\d)?(e[-+]?\d+)?", re.I | re.ASCII)
_LIMITS = {"<": "<", "≤": "<", ">": ">", "≥": ">", "~": "~", "≈": "~"}
# Currencies that are written with neither a symbol nor their ISO code.
_LOCAL_CURRENCIES = {"dm", "fr", "ft", "kr", "ksh", "kč", "lei", "rm", "rp", "rs", "sfr", "zł"}
_LONGEST_UNIT = 16
_INCHES = set(map(str, range(12)))
_RATINGS = {f"{mark}{top}" for mark in ("/", "outof") for top in (5, 10, 100)}


class Written(NamedTuple):
    """The parts of a written number.

    Attributes:
        limit: "<", ">", "~", "range" or "".
        prefix, suffix: The text on either side. The suffix keeps a leading space.
        start: The numeral at which a range starts. `numeral` is then its end.
    """

    limit: str
    sign: int
    prefix: str
    numeral: str
    suffix: str
    start: str = ""

    @property
    def has_currency(self) -> bool:
        return any(map(_is_currency, (self.prefix, *self.suffix.split())))

    @property
    def has_label(self) -> bool:
        """Whether other text than a currency stands in front, as in "V57" or "pH 7.2"."""
        return bool(self.prefix) and not _is_currency(self.prefix)


@functools.cache
def _currency_codes() -> set[str]:
    return list_currencies()


def _is_currency(text: str) -> bool:
    has_symbol = len(text) <= 4 and any(unicodedata.category(letter) == "Sc" for letter in text)
    return (
        has_symbol or text.casefold().rstrip(".") in _LOCAL_CURRENCIES or text in _currency_codes()
    )


def _is_unit(text: str) -> bool:
    """Digits belong to a unit only as a power, as in m2, or as in l/100km or "out of 5"."""
    if text.replace(" ", "") in _RATINGS:
        return True
    letters = text.replace("/100", "/")
    digits = [letters[at - 1 : at + 1] for at, letter in enumerate(letters) if letter.isdigit()]
    are_powers = all(pair[:1].isalpha() and pair[1] in "23" for pair in digits)
    return are_powers and len(text) <= _LONGEST_UNIT


def split(word: str) -> Written | None:
    """Return the word's parts, or None unless it is a number or a range, with at most a unit."""
    word = word.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    return _split_height(word) or _split_number(word) or _split_range(word)


def _split_range(word: str) -> Written | None:
    """Read "318-323", "[10-20)", "$40K - $60K" or "2 to 5 kg"."""
    first, _, last = word.strip("[]()").replace(" to ", "-").partition("-")
    start, end = _split_number(first.strip()), _split_number(last.strip())
    if not (start and end) or start.limit or end.limit or min(start.sign, end.sign) < 0:
        return None
    if end.prefix not in ("", start.prefix) or start.suffix not in ("", end.suffix):
        return None
    starts, ends = values(start.numeral), values(end.numeral)
    if not any(starts[mark] <= ends[mark] for mark in starts.keys() & ends.keys()):
        return None
    return end._replace(limit="range", prefix=start.prefix, start=start.numeral)


def _split_height(word: str) -> Written | None:
    """Read 5'11" or "5 ft 11 in" as inches."""
    feet, _, inches = word.replace(" ", "").replace("ft", "'").partition("'")
    inches = inches.removesuffix("in").rstrip("\"'")
    if len(feet) == 1 and feet.isdecimal() and inches in _INCHES:
        return Written("", 1, "", str(12 * int(feet) + int(inches)), " in")
    return None


def _split_number(word: str) -> Written | None:
    if word.startswith("(") and word.endswith(")"):  # as accountants write a loss
        word = "-" + word[1:-1]
    if not (match := _NUMERAL.search(word)):
        return None
    before, after = word[: match.start()], word[match.end() :]
    after = after.removesuffix(",-").removesuffix(".-").removesuffix("/-")  # "and no cents"
    limit = _LIMITS.get(before[:1], ">" if after.startswith("+") or after.endswith("+") else "")
    sign = -1 if "-" in before or after == "-" else 1
    prefix, suffix = before.strip("".join(_LIMITS) + "=+- "), after.strip("+").rstrip("-.")
    is_hyphenated = "-" in prefix or (prefix.isalpha() and before.endswith(f"{prefix}-"))  # "AB-12"
    if is_hyphenated or not (_is_unit(prefix) and _is_unit(suffix)):
        return None
    return Written(limit, sign, prefix, match[0], suffix)


@functools.lru_cache(4096)
def _is_valid(numeral: str, locale: str) -> bool:
    try:
        parse_decimal(numeral, locale, strict=True)
    except NumberFormatError:
        return False
    return True


def value(numeral: str, decimal: str) -> float | None:
    """Return the numeral's value under this decimal mark, or None if it breaks the mark's rules."""
    group = _OTHER_MARK[decimal]
    for spacer in _SPACERS:
        if spacer in numeral:
            if group in numeral:
                return None
            numeral = numeral.replace(spacer, group)
    # Asking Babel about a numeral's shape, not its digits, lets a whole column share few answers.
    shape = numeral if numeral.startswith("0") else numeral.translate(_DIGITS_TO_ONES)
    if not any(_is_valid(shape.lower().partition("e")[0], locale) for locale in _LOCALES[decimal]):
        return None
    return float(numeral.replace(group, "").replace(decimal, "."))


def values(numeral: str) -> dict[str, float]:
    """Return the numeral's value under each decimal mark that can read it."""
    return {mark: found for mark in _LOCALES if (found := value(numeral, mark)) is not None}
