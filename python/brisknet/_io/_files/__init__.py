"""The model file, whose format docs/models.md lays down. Every release must open every format.

A file holds one model of some kind: a description, any number of networks and further arrays.
To add a kind, list its class in `loading._KINDS`, give it a class method
`_from_contents(contents)`, and let its `save` call the one here.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from brisknet._base._types import Array
from brisknet._engine._state import State
from brisknet._io import _atomic
from brisknet._io._files import container, lowered, migration, networks
from brisknet._io._files.container import UnknownNameError

MOST_NETWORKS = 1_000
# The kinds whose predictions are those of their one network, so that C++ can open them.
_LOWERED_KINDS = ("network", "quantized_network")

Held = TypeVar("Held")  # a network, or its state


class Contents(NamedTuple, Generic[Held]):
    """A model as the file holds it.

    Attributes:
        description: What JSON can hold, without NaN or infinity. Tuples come back as lists.
        arrays: Of booleans, integers or floats. Text belongs in the description.
    """

    networks: Sequence[Held]
    description: Any = None
    arrays: Mapping[str, Array] = {}


def save(path: Any, kind: str, contents: Contents[State]) -> None:
    arrays = {f"arrays/{name}": array for name, array in contents.arrays.items()}
    states = contents.networks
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
    record["lowered"] = lowered.encode(states[0]) if kind in _LOWERED_KINDS else None
    _atomic.write("save", path, container.pack(record, arrays))


def load(path: Any, kinds: Collection[str], build: Callable[[str, Contents[State]], Any]) -> Any:
    """Return `build(kind, contents)`, which may refuse the contents as malformed."""
    path = _atomic.as_path("load", path)
    record, arrays = container.read(path)
    try:
        record, arrays = migration.migrate(record, arrays)
        if record["kind"] not in kinds:
            raise UnknownNameError(f"a model of the kind {record['kind']!r:.80}")
        return build(record["kind"], _contents(record, arrays))
    except UnknownNameError as error:
        raise ValueError(
            f"load: {path} holds {error}, which this release does not know. It was written by "
            f"brisknet {record.get('release')!s:.20}; upgrade to that or a newer one."
        ) from None
    except container.MALFORMED as error:
        cause = f"{error} is missing." if isinstance(error, KeyError) else error
        raise ValueError(f"load: {path} describes no valid model: {cause!s:.500}") from error


def saved_score(path: Any) -> dict[str, Any]:
    """Return the score in a `Checkpoint`'s file, or nothing if there is no such file."""
    try:
        score = container.read(_atomic.as_path("Checkpoint", path))[0]["description"]["score"]
        return {"measure": str(score["measure"]), "cost": float(score["cost"])}
    except (FileNotFoundError, *container.MALFORMED):
        return {}


def _contents(record: dict[str, Any], arrays: dict[str, Array]) -> Contents[State]:
    networks.check_count("networks", len(record["networks"]), MOST_NETWORKS)
    states = [
        networks.decode(described, arrays, f"networks/{index}")
        for index, described in enumerate(record["networks"])
    ]
    networks.check_sizes(states)
    if strays := [key for key in arrays if not key.startswith("arrays/")]:
        raise ValueError(f"the array {strays[0]!r} belongs to no layer.")
    if (stored := record.get("lowered")) is not None:
        if record["kind"] not in _LOWERED_KINDS:
            raise ValueError(f"a {record['kind']} has no lowered graph.")
        lowered.check(stored, states[0])
    own = {key.removeprefix("arrays/"): array for key, array in arrays.items()}
    return Contents(states, record["description"], own)
