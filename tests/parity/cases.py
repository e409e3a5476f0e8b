"""All that the files in `families` define, gathered by name."""

import importlib
import pkgutil

from parity import families

FAMILIES = [
    importlib.import_module(f"{families.__name__}.{module.name}")
    for module in pkgutil.iter_modules(families.__path__)
]


def _gather(table):
    gathered = {}
    for family in FAMILIES:
        entries = getattr(family, table, {})
        repeated = gathered.keys() & entries.keys()
        assert not repeated, f"{table} of {family.__name__} repeats the names {repeated}"
        gathered |= entries
    return gathered


CASES, PATHS, TORCH, KINKS = map(_gather, ["CASES", "PATHS", "TORCH", "KINKS"])
