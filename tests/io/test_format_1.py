"""Files of release 0.1.0 open whole. Never write them anew: they stand for users' saved models."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

import brisknet as bk

FORMAT_1 = Path(__file__).parents[1] / "format_1"
CASES = FORMAT_1 / "cases"


@pytest.mark.parametrize("name", ["table", "image", "signal"])
def test_files_of_format_1_still_open(name):
    net = bk.load(FORMAT_1 / f"{name}.safetensors")
    with np.load(FORMAT_1 / "expected.npz") as stored:
        X, y, before, after = (stored[f"{name}_{part}"] for part in ("X", "y", "before", "after"))
    np.testing.assert_allclose(net.predict(X), before, rtol=1e-5, atol=1e-6)
    net.fit(X, y, epochs=2, batch_size=4)
    np.testing.assert_allclose(net.predict(X), after, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("path", sorted(CASES.glob("*.safetensors")), ids=lambda path: path.stem)
def test_they_predict_and_train_on_as_they_did(path, is_saved_again, tmp_path):
    net = bk.load(path)
    if is_saved_again:
        net.save(tmp_path / "model")
        net = bk.load(tmp_path / "model")
    with np.load(CASES / "expected.npz") as stored:
        parts = ("X", "y", "before", "losses", "weights")
        X, y, before, losses, weights = (stored[f"{path.stem}_{part}"] for part in parts)
    assert net.input_shape == X.shape[1:]
    np.testing.assert_allclose(net.predict(X).reshape(len(X), -1), before, rtol=1e-5, atol=1e-6)
    warned = pytest.warns(UserWarning, match=r"CategoryEmbedding.*Standardize")
    with warned if path.stem == "standardized_codes" else contextlib.nullcontext():
        np.testing.assert_allclose(net.fit(X, y, 2, 4)["loss"], losses, rtol=1e-5)
    ours = np.concatenate([array.ravel() for array in net.get_weights()])
    np.testing.assert_allclose(ours, weights, rtol=1e-4, atol=1e-5)
