"""Saves each network of the zoo that has no file here yet, with what it predicts and learns.

Run it as `PYTHONPATH=tests python tests/format_2/write_cases.py`. Once a release has written
format 2, its files stand for users' saved models, and must never be written anew.
"""

from pathlib import Path

import numpy as np

import zoo
from support import by_name

FOLDER = Path(__file__).parent


def write(name, is_int8, stored):
    path = FOLDER / f"{name.replace(' ', '_')}{'_int8' * is_int8}.safetensors"
    if path.exists():
        return
    net, sample, _ = zoo.trained(name)
    saved = net.quantize(sample) if is_int8 else net
    saved.save(path)
    X, y = zoo.data(net, 3)
    parts = {"X": X, "before": saved.predict(X)}
    if not is_int8:
        parts |= {"y": y, "losses": net.fit(X, y, epochs=3)["loss"]}
    for part, given in parts.items():
        stored |= {f"{path.stem}/{part}/{key}": rows for key, rows in by_name(given).items()}


if __name__ == "__main__":
    expected = FOLDER / "expected.npz"
    stored = dict(np.load(expected)) if expected.exists() else {}
    for name in zoo.NETWORKS:
        write(name, False, stored)
    for name in ("image", "signal", "two inputs and outputs"):
        write(name, True, stored)
    np.savez_compressed(expected, **stored)
