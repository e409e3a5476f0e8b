"""Brings an estimator of file format 1 to the present format, with the same predictions."""

from typing import Any

from brisknet._io._files import Contents
from brisknet.network import Network

# Written out, so that a later change to a default leaves these models as they are.
_NUMBERS = {"decimal": ".", "units": [], "letters_multiply": False}
_DATES = {"first_year": 1969, "zone": "", "utc_offsets": [0.0]}  # format 1 told the time in UTC
_DURATIONS = {"in_minutes": False}
_LINEAR: dict[str, Any] = {
    "shift": None,
    "is_never_negative": False,
    "bands": [],
    "corrections": [],
}


def migrate(contents: Contents[Network]) -> Contents[Network]:
    """Return the contents in the present format. Only format 1 has the key "encoder"."""
    if "encoder" not in contents.description:
        return contents
    described, arrays = dict(contents.description), dict(contents.arrays)
    encoder = described.pop("encoder")
    described["columns"] = list(map(_column, encoder["columns"]))
    described |= {"has_names": encoder["has_names"], "notes": [], "statistics": []}
    described |= {"shares": None, "importances": None, "average_row": None}
    if "classes" not in described:
        pairs = zip(arrays.pop("mean").tolist(), arrays.pop("deviation").tolist(), strict=True)
        scales = [{"mean": mean, "deviation": deviation, **_LINEAR} for mean, deviation in pairs]
        if len(contents.networks) % 2:
            raise ValueError("a regressor needs two networks for each fold.")
        described |= {
            "scales": scales,
            "notations": [_NUMBERS] * len(scales),
            "members": len(contents.networks) // 2,
            "widens": False,
        }
    else:
        described |= {"oof_log_loss": None, "oof_auc": None}
    return Contents(contents.networks, described, arrays)


def _column(old: dict[str, Any]) -> dict[str, Any]:
    kind = old["kind"]
    new = {key: old[key] for key in ("kind", "name", "missing", "note")}
    if old["date_order"] not in ("ymd", "dmy", "mdy"):
        raise ValueError(f"date_order cannot be {old['date_order']!r:.80}.")
    if kind == "ignore":
        return new
    if kind == "category":
        kept = {key: old[key] for key in ("levels", "shares", "is_numbered")}
        return new | kept | {"rare": [], "spellings": []}
    # "ymd" stood for years of four digits, which need no order.
    dates = _DATES | {"order": old["date_order"].replace("ymd", "")}
    return new | {
        "notation": {"number": _NUMBERS, "date": dates, "duration": _DURATIONS}.get(kind, {}),
        "quantities": old["quantities"],
        "words": old["gap_words"],
        "marks": [],
    }
