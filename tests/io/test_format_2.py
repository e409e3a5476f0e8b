"""Files of format 2 open whole, whatever has changed since they were written."""

from pathlib import Path

import numpy as np
import pytest

import brisknet as bk
from support import by_name

FORMAT_2 = Path(__file__).parents[1] / "format_2"


def stored(path, part):
    """Return one array, or several by their names."""
    with np.load(FORMAT_2 / "expected.npz") as arrays:
        prefix = f"{path.stem}/{part}/"
        found = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    return found if len(found) > 1 else found.popitem()[1]


@pytest.mark.parametrize("path", sorted(FORMAT_2.glob("*.safetensors")), ids=lambda path: path.stem)
def test_they_predict_and_train_on_as_they_did(path):
    net = bk.load(path)
    X, before = stored(path, "X"), by_name(stored(path, "before"))
    learns = isinstance(net, bk.Network)
    for name, outputs in by_name(net.predict(X)).items():
        # In int8, another instruction set may round a value to the next step.
        np.testing.assert_allclose(outputs, before[name], rtol=1e-4, atol=1e-5 if learns else 1e-2)
    if learns:
        losses = net.fit(X, stored(path, "y"), epochs=3)["loss"]
        np.testing.assert_allclose(losses, stored(path, "losses"), rtol=1e-3)
