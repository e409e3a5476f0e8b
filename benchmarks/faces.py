"""Train the recipe of examples/face_emotion.py in brisknet and in PyTorch, and compare.

    python -m benchmarks.faces DATA [--precision bfloat16] [--contenders brisknet torch]

Each contender runs alone in a new process, from the same first weights. The time is that of the
training, with shuffling and augmentation and without compiling.
"""

import argparse
import copy
import math
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from examples.face_emotion import BATCH_SIZE, EPOCHS, Faces, build_network, read_faces

import brisknet as bk

from . import machine


class Recipe(NamedTuple):
    epochs: int
    precision: str
    seed: int
    threads: int


def train_brisknet(faces: Faces, recipe: Recipe) -> tuple[float, float]:
    """Return the seconds of training and the test accuracy."""
    bk.set_num_threads(recipe.threads)
    net = build_network(faces.class_names, recipe.seed, recipe.precision)
    start = time.perf_counter()
    net.fit(faces.x_train, faces.y_train, recipe.epochs, BATCH_SIZE, progress=False)
    return time.perf_counter() - start, net.evaluate(faces.x_test, faces.y_test)["accuracy"]


def train_torch(faces: Faces, recipe: Recipe, compiled: bool) -> tuple[float, float]:
    """Do the same with a fused optimizer, channels last, and tensors indexed directly."""
    import torch

    from .torch_twin import torch_twin

    torch.set_num_threads(recipe.threads)
    torch.manual_seed(recipe.seed)
    net = build_network(faces.class_names, recipe.seed)
    loss, settings, schedule = net.loss, net.optimizer, net.learning_rate
    assert isinstance(loss, bk.CrossEntropy)
    assert isinstance(settings, bk.AdamW)
    assert isinstance(schedule, bk.schedules.OneCycle)
    model = torch_twin(net)
    x_train, x_test = (
        torch.from_numpy(x[..., None]).float().permute(0, 3, 1, 2)
        for x in (faces.x_train, faces.x_test)
    )
    y_train = torch.from_numpy(faces.y_train)
    criterion = torch.nn.CrossEntropyLoss(label_smoothing=loss.label_smoothing)

    def batch_loss(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=recipe.precision == "bfloat16"):
            return torch.as_tensor(criterion(model(x), y))

    step_loss = torch.compile(batch_loss, dynamic=False) if compiled else batch_loss
    first_state = copy.deepcopy(model.state_dict())
    for size in {min(BATCH_SIZE, len(y_train)), len(y_train) % BATCH_SIZE} - {0}:
        rows = torch.arange(size)
        torch.autograd.backward(step_loss(x_train[rows], y_train[rows]))
    model.load_state_dict(first_state)

    optimizer = torch.optim.AdamW(
        model.parameters(), weight_decay=settings.weight_decay, fused=True
    )
    steps = recipe.epochs * math.ceil(len(y_train) / BATCH_SIZE)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, schedule.learning_rate, steps, cycle_momentum=False
    )
    start = time.perf_counter()
    for _ in range(recipe.epochs):
        for rows in torch.split(torch.randperm(len(y_train)), BATCH_SIZE):
            optimizer.zero_grad()
            torch.autograd.backward(step_loss(x_train[rows], y_train[rows]))
            optimizer.step()
            scheduler.step()
    seconds = time.perf_counter() - start

    model.eval()
    with torch.inference_mode():
        logits = torch.cat([model(x) for x in torch.split(x_test, BATCH_SIZE)])
    return seconds, float(np.mean(logits.argmax(dim=1).numpy() == faces.y_test))


CONTENDERS: dict[str, Callable[[Faces, Recipe], tuple[float, float]]] = {
    "brisknet": train_brisknet,
    "torch": partial(train_torch, compiled=False),
    "torch-compiled": partial(train_torch, compiled=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="as for the example")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, help="use only so many training and test pictures")
    parser.add_argument("--threads", type=int, default=bk.get_num_threads())
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options = parser.parse_args()

    faces = read_faces(options.data)
    if options.rows:
        random = np.random.default_rng(0)
        train, test = (random.permutation(len(y))[: options.rows] for y in faces[1:4:2])
        faces = Faces(
            faces.x_train[train],
            faces.y_train[train],
            faces.x_test[test],
            faces.y_test[test],
            faces.class_names,
        )
    recipe = Recipe(options.epochs, options.precision, options.seed, options.threads)
    print(
        f"{machine.processor()}; PyTorch {version('torch')}; {len(faces.x_train):,} pictures, "
        f"{recipe.epochs} epochs, {recipe.precision}, {recipe.threads} threads.\n\n"
        "| Contender | Training, s | Test accuracy |\n| --- | ---: | ---: |"
    )
    times = {}
    for name in options.contenders:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            times[name], accuracy = process.submit(CONTENDERS[name], faces, recipe).result()
        print(f"| {name} | {times[name]:.1f} | {accuracy:.1%} |", flush=True)
    if (ours := times.pop("brisknet", None)) and times:
        print(f"\nbrisknet is {min(times.values()) / ours:.2f} times as fast as PyTorch's best.")


if __name__ == "__main__":
    main()
