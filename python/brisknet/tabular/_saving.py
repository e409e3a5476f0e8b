"""An estimator's columns and settings as the JSON of a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.category import Category
from brisknet.tabular._encoding.column import Column
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._encoding.measure import Measure
from brisknet.tabular._encoding.statistics import Statistic
from brisknet.tabular._encoding.text import Text
from brisknet.tabular._reading.inference import NOTATIONS
from brisknet.tabular._schema import describe, restore

_CLASSES = {"category": Category, "text": Text, "ignore": Column}


def describe_encoder(encoder: Encoder, arrays: dict[str, Array]) -> dict[str, Any]:
    return {
        "columns": [{"kind": own.kind, **describe(own, arrays)} for own in encoder.columns],
        "statistics": describe(list(encoder.statistics), arrays),
        "has_names": encoder.has_names,
    }


def restore_encoder(described: Mapping[str, Any], arrays: Mapping[str, Array]) -> Encoder:
    columns = [_restore_column(column, arrays) for column in described["columns"]]
    if not 0 < len({column.name for column in columns}) == len(columns):
        raise ValueError("a table needs columns with distinct names.")
    statistics = restore(list[Statistic], described["statistics"], "a statistic", arrays)
    return Encoder(columns, restore(bool, described["has_names"], "has_names"), statistics)


def _restore_column(described: Mapping[str, Any], arrays: Mapping[str, Array]) -> Column:
    fields = dict(described)
    kind = fields.pop("kind")
    if kind in NOTATIONS:
        fields["notation"] = restore(NOTATIONS[kind], fields["notation"], "a notation")
    wanted = Measure if kind in NOTATIONS else _CLASSES[kind]
    column: Column = restore(wanted, fields, "a column", arrays)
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
