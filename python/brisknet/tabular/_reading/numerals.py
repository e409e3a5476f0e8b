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


class Written(NamedTuple):
    """The parts of a written number.

    Attributes:
        limit: "<", ">", "~" or "".
        prefix, suffix: The text on either side. The suffix keeps a leading space.
    """

    limit: str
    sign: int
    prefix: str
    numeral: str
    suffix: str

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
    """Digits belong to a unit only as a power, as in m2, or as in l/100km."""
    letters = text.replace("/100", "/")
    digits = [letters[at - 1 : at + 1] for at, letter in enumerate(letters) if letter.isdigit()]
    are_powers = all(pair[:1].isalpha() and pair[1] in "23" for pair in digits)
    return are_powers and len(text) <= _LONGEST_UNIT


def split(word: str) -> Written | None:
    """Return the word's parts, or None unless it is one number with at most a unit around it."""
    word = word.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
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
