"""Saves each network of the zoo that has no file here yet, with what it predicts and learns.

Run it as `PYTHONPATH=tests python tests/format_2/write_cases.py`. Once a release has written
format 2, its files stand for users' saved models, and must never be written anew.
"""

from pathlib import Path

import numpy as np

import zoo
from support import by_name

FOLDER = Path(__file__).parent

if __name__ == "__main__":
    expected = FOLDER / "expected.npz"
    stored = dict(np.load(expected)) if expected.exists() else {}
    for name in zoo.NETWORKS:
        path = FOLDER / f"{name.replace(' ', '_')}.safetensors"
        if path.exists():
            continue
        net = zoo.trained(name)[0]
        net.save(path)
        X, y = zoo.data(net, 3)
        for part, given in {"X": X, "y": y, "before": net.predict(X)}.items():
            stored |= {f"{path.stem}/{part}/{key}": rows for key, rows in by_name(given).items()}
        stored[f"{path.stem}/losses/output"] = net.fit(X, y, epochs=3)["loss"]
    np.savez_compressed(expected, **stored)
