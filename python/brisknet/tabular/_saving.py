"""An estimator's columns and settings as the JSON of a model file."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from brisknet.tabular._encoding.category import Category
from brisknet.tabular._encoding.column import Column
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._encoding.measure import Measure
from brisknet.tabular._reading.inference import NOTATIONS
from brisknet.tabular._schema import restore


def describe_encoder(encoder: Encoder) -> dict[str, Any]:
    columns = [{"kind": column.kind, **asdict(column)} for column in encoder.columns]
    return {"columns": columns, "has_names": encoder.has_names}


def restore_encoder(described: Mapping[str, Any]) -> Encoder:
    columns = list(map(_restore_column, described["columns"]))
    if not 0 < len({column.name for column in columns}) == len(columns):
        raise ValueError("a table needs columns with distinct names.")
    return Encoder(columns, restore(bool, described["has_names"], "has_names"))


def _restore_column(described: Mapping[str, Any]) -> Column:
    fields = dict(described)
    kind = fields.pop("kind")
    if kind in NOTATIONS:
        fields["notation"] = restore(NOTATIONS[kind], fields["notation"], "a notation")
    wanted = Measure if kind in NOTATIONS else {"category": Category, "ignore": Column}[kind]
    column: Column = restore(wanted, fields, "a column")
    return column


def describe_setting(value: Any) -> Any:
    """Keep the types of a dict's keys, which JSON would make text. A generator becomes None."""
    if isinstance(value, Mapping):
        return {"pairs": [list(map(describe_setting, pair)) for pair in value.items()]}
    if isinstance(value, (list, tuple)):
        return list(map(describe_setting, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, (str, int, float)) else None


def restore_setting(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value["pairs"])
    return list(map(restore_setting, value)) if isinstance(value, list) else value
