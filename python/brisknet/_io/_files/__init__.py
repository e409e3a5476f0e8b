"""The model file, whose format docs/models.md lays down. Every release must open every format.

A file holds one model of some kind: a description, any number of networks and further arrays.
To add a kind, list its class in `KINDS`, give it a class method `_from_contents(contents)`, and
let its `save` call the one here.
"""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from brisknet._base._types import Array
from brisknet._io import _atomic
from brisknet._io._files import container, networks
from brisknet._io._files.container import UnknownNameError
from brisknet.network import Network

# A kind's name in the file, and the module and class that stand for it. Only the name is stable.
KINDS = {
    "network": ("brisknet", "Network"),
    "tabular_classifier": ("brisknet.tabular", "TabularClassifier"),
    "tabular_regressor": ("brisknet.tabular", "TabularRegressor"),
}
MOST_NETWORKS = 1_000


class Contents(NamedTuple):
    """A model as the file holds it.

    Attributes:
        description: What JSON can hold, without NaN or infinity. Tuples come back as lists.
        arrays: Of booleans, integers or floats. Text belongs in the description.
    """

    networks: Sequence[Network]
    description: Any = None
    arrays: Mapping[str, Array] = {}


def save(path: Any, kind: str, contents: Contents, *, optimizer_state: bool = True) -> None:
    arrays = {f"arrays/{name}": array for name, array in contents.arrays.items()}
    states = [network._state("save") for network in contents.networks]
    if not optimizer_state:
        states = [state.without_optimizer_state() for state in states]
    try:
        networks.check_count("networks", len(states), MOST_NETWORKS)
        networks.check_sizes(states)
        described = [
            networks.encode(state, arrays, f"networks/{index}")
            for index, state in enumerate(states)
        ]
    except ValueError as error:
        raise ValueError(f"save: {error}") from None
    record = {"kind": kind, "description": contents.description, "networks": described}
    _atomic.write("save", path, container.pack(record, arrays))


def load(path: Any) -> Any:
    path = _atomic.as_path("load", path)
    record, arrays = container.read(path)
    try:
        return _restore(*_migrate(record, arrays))
    except UnknownNameError as error:
        raise ValueError(
            f"load: {path} holds {error}, which this release does not know. It was written by "
            f"brisknet {record.get('release')!s:.20}; upgrade to that or a newer one."
        ) from None
    except container.MALFORMED as error:
        cause = f"{error} is missing." if isinstance(error, KeyError) else error
        raise ValueError(f"load: {path} describes no valid model: {cause!s:.500}") from error


def _migrate(
    record: dict[str, Any], arrays: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Bring an older file's record and arrays to the present format, one format at a time.

    Whatever follows knows only the present format.
    """
    if record["format"] == 1:  # it differs from format 2 only in its checksum
        record = record | {"format": 2}
    return record, arrays


def _restore(record: dict[str, Any], arrays: dict[str, Array]) -> Any:
    if record["kind"] not in KINDS:
        raise UnknownNameError(f"a model of the kind {record['kind']!r:.80}")
    module, name = KINDS[record["kind"]]
    networks.check_count("networks", len(record["networks"]), MOST_NETWORKS)
    states = [
        networks.decode(described, arrays, f"networks/{index}")
        for index, described in enumerate(record["networks"])
    ]
    networks.check_sizes(states)
    if strays := [key for key in arrays if not key.startswith("arrays/")]:
        raise ValueError(f"the array {strays[0]!r} belongs to no layer.")
    contents = Contents(
        list(map(networks.build, states)),
        record["description"],
        {key.removeprefix("arrays/"): array for key, array in arrays.items()},
    )
    return getattr(importlib.import_module(module), name)._from_contents(contents)
