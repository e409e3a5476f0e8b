"""The jobs of a model in service: a few rows or many, in float32 or int8."""

from collections.abc import Iterator, Sequence

from .nets import Job, Kind, Net

PARTS = {
    "float32": "Predicting in float32",
    "int8": "Predicting in int8",
    "kinds": "Predicting one example of the other kinds",
}
ROWS = ("1", "16", "many")
# A call to these takes so little arithmetic that nobody would quantize them.
_LIGHT = ("tiny", "default")


def jobs(part: str, nets: Sequence[Net], rows: Sequence[str]) -> Iterator[Job]:
    """Yield the jobs of one of `PARTS`, for those of `nets` that belong to it."""
    for net in nets:
        if isinstance(net, Kind):
            if part == "kinds":
                yield Job(net, "predict", 1)
        elif part == "float32" or (part == "int8" and net.name not in _LIGHT):
            many = 400 if net.is_convolutional else 5000
            for count in rows:
                yield Job(
                    net, "predict", many if count == "many" else int(count), int8=part == "int8"
                )
