"""Seeded random jobs, to find the shapes that nobody thought of tuning."""

from typing import Any

from .kinds import KINDS
from .nets import (
    HIDDEN_ACTIVATIONS,
    LOSSES,
    OPTIMIZERS,
    BatchNorm,
    Conv,
    Dense,
    Dice,
    Dropout,
    Flatten,
    Flip,
    GlobalPool,
    Job,
    Kind,
    Layer,
    LayerNorm,
    Net,
    Pool,
    Rescale,
    Shape,
    Shift,
    Task,
    training,
)
from .workloads import activated

# Multiplications in one batch's forward pass. More would spend the sweep's time on few jobs.
_MOST_WORK = 1e9
_KINDS = {type(net).__name__.lower(): type(net) for net in KINDS if isinstance(net, Kind)}
# Jobs take these in turn, so that even a short sweep meets all of them.
FAMILIES = ("dense", "sparse", "images", "dense", *_KINDS, "dense")
_TASKS: tuple[Task, ...] = ("fit", "predict", "evaluate")


def random_job(seed: int, index: int) -> Job:
    """Return a sweep's job, which does not depend on how many others are drawn."""
    dice = Dice(f"{seed}/{index}")
    turn, place = divmod(index, len(FAMILIES))
    family, task = FAMILIES[place], _TASKS[(turn + place) % len(_TASKS)]
    precision = dice.choice(["float32"] * 3 + ["float64"])
    while True:
        # ReLU and Adam come up more often than the rest, as they do in practice.
        loss = dice.choice(["cross_entropy", "cross_entropy", "mse", *LOSSES])
        common = {
            "name": str(index),
            "loss": loss,
            "optimizer": dice.choice(["adam"] * 3 + list(OPTIMIZERS)),
            "precision": precision,
            "batch": dice.size(1, 10_000 if family in ("dense", "sparse") else 512),
        }
        outputs = dice.size(2 if loss == "cross_entropy" else 1, 100)
        if family in _KINDS:
            net: Net = _KINDS[family].random(dice, units=outputs, **common)
        else:
            net = _random_stack(dice, family, outputs, **common)
        if net.multiplications * net.batch <= _MOST_WORK:
            return training(net) if task == "fit" else Job(net, task, net.batch)


def _random_stack(dice: Dice, family: str, outputs: int, **common: Any) -> Net:
    activation = dice.choice(["relu"] * 8 + list(HIDDEN_ACTIVATIONS))
    shape: Shape
    layers: list[Layer] = []
    nonzeros = 0
    if family == "images":
        shape, layers = _random_convolutions(dice, activation)
    elif family == "sparse":
        shape, nonzeros = (dice.size(1000, 50_000),), dice.size(2, 100)
    else:
        shape = (dice.size(1, 2048),)

    # The peers refuse to normalise a batch of one row.
    norm = dice.choice([None] * 4 + [LayerNorm, BatchNorm if common["batch"] > 1 else None])
    dropout = dice.random() < 0.2
    for _ in range(dice.randint(0, 2 if family == "images" else 7)):
        widest = 256 if family == "sparse" and not layers else 2048
        layers += activated(Dense(dice.size(1, widest)), activation, norm)
        layers += [Dropout(0.2)] if dropout else []
    return Net(input_shape=shape, layers=(*layers, Dense(outputs)), nonzeros=nonzeros, **common)


def _random_convolutions(dice: Dice, activation: str) -> tuple[Shape, list[Layer]]:
    """Return the shape of an image or a signal, and layers that end in a flat row."""
    shape: Shape
    layers: list[Layer] = [Rescale(0.5)] if dice.random() < 0.2 else []
    if dice.random() < 0.2:
        shape = (dice.size(32, 1024), dice.randint(1, 12))
    else:
        shape = (dice.randint(8, 64), dice.randint(8, 64), dice.choice([1, 1, 3, 3, 4]))
        layers += [Flip(), Shift(2)] if dice.random() < 0.2 else []
    norm = dice.choice([None, None, BatchNorm])
    extent = min(shape[:-1])
    for _ in range(dice.randint(1, 4)):
        stride = dice.choice([1, 1, 1, 2]) if extent >= 4 else 1
        conv = Conv(dice.size(2, 128), dice.choice([1, 3, 3, 3, 5, 7]), stride)
        layers += activated(conv, activation, norm)
        extent //= stride
        if extent >= 4 and dice.random() < 0.7:
            layers.append(dice.choice([Pool("max"), Pool("max"), Pool("average")]))
            extent //= 2
    return shape, [*layers, dice.choice([Flatten(), Flatten(), GlobalPool()])]
