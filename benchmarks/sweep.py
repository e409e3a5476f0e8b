"""Seeded random jobs, to find the shapes that nobody thought of tuning."""

import math
from random import Random

from .nets import (
    HIDDEN_ACTIVATIONS,
    LOSSES,
    OPTIMIZERS,
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    Flatten,
    Flip,
    GlobalPool,
    Job,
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
_MOST_WORK = 3e9


def random_job(seed: int, index: int) -> Job:
    """Return a sweep's job, which does not depend on how many others are drawn."""
    rng = Random(f"{seed}/{index}")
    tasks: list[Task] = ["fit", "fit", "predict", "evaluate"]
    task, kind = rng.choice(tasks), rng.choice(["dense", "dense", "dense", "sparse", "images"])
    while True:
        net = _random_net(rng, str(index), kind)
        if net.multiplications * net.batch <= _MOST_WORK:
            return training(net) if task == "fit" else Job(net, task, net.batch)


def _log_uniform(rng: Random, low: int, high: int) -> int:
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def _random_net(rng: Random, name: str, kind: str) -> Net:
    # ReLU and Adam come up more often than the rest, as they do in practice.
    activation = rng.choice(["relu"] * 6 + list(HIDDEN_ACTIVATIONS))
    optimizer = rng.choice(["adam"] * 3 + list(OPTIMIZERS))
    loss = rng.choice(list(LOSSES))
    batch = _log_uniform(rng, 1, 512 if kind == "images" else 10_000)
    shape: Shape
    layers: list[Layer] = []
    nonzeros = 0
    if kind == "images":
        shape, layers = _random_convolutions(rng, activation)
    elif kind == "sparse":
        shape, nonzeros = (_log_uniform(rng, 1000, 50_000),), _log_uniform(rng, 2, 100)
    else:
        shape = (_log_uniform(rng, 1, 2048),)

    # The peers refuse to normalise a batch of one row.
    norm = rng.choice([None] * 4 + [LayerNorm, BatchNorm if batch > 1 else None])
    dropout = rng.random() < 0.2
    for _ in range(rng.randint(0, 2 if kind == "images" else 7)):
        widest = 256 if kind == "sparse" and not layers else 2048
        layers += activated(Dense(_log_uniform(rng, 1, widest)), activation, norm)
        layers += [Dropout(0.2)] if dropout else []
    layers.append(Dense(_log_uniform(rng, 2 if loss == "cross_entropy" else 1, 100)))
    precision = rng.choice(["float32", "float32", "float64"])
    return Net(name, shape, tuple(layers), batch, loss, optimizer, precision, nonzeros)


def _random_convolutions(rng: Random, activation: str) -> tuple[Shape, list[Layer]]:
    """Return the shape of an image or a signal, and layers that end in a flat row."""
    shape: Shape
    layers: list[Layer] = [Rescale(0.5)] if rng.random() < 0.2 else []
    if rng.random() < 0.2:
        shape = (_log_uniform(rng, 32, 1024), rng.randint(1, 12))
    else:
        shape = (rng.randint(8, 64), rng.randint(8, 64), rng.choice([1, 1, 3, 3, 4]))
        layers += [Flip(), Shift(2)] if rng.random() < 0.2 else []
    norm = rng.choice([None, None, BatchNorm])
    extent = min(shape[:-1])
    for _ in range(rng.randint(1, 4)):
        stride = rng.choice([1, 1, 1, 2]) if extent >= 4 else 1
        conv = Conv(_log_uniform(rng, 2, 128), rng.choice([1, 3, 3, 3, 5, 7]), stride)
        layers += activated(conv, activation, norm)
        extent //= stride
        if extent >= 4 and rng.random() < 0.7:
            layers.append(rng.choice([Pool("max"), Pool("max"), Pool("average")]))
            extent //= 2
    return shape, [*layers, rng.choice([Flatten(), Flatten(), GlobalPool()])]
