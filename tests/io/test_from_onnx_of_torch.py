"""What PyTorch exports to ONNX comes out as PyTorch computes it."""

import numpy as np
import pytest

import brisknet as bk
from torch_models import MODELS, randomized, torch

pytest.importorskip("onnxruntime")


# The newer exporter needs a further package, and takes seconds for each model.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_an_exported_module(name, tmp_path):
    model, path = MODELS[name], tmp_path / "model.onnx"
    module = randomized(model.module).eval()
    torch.onnx.export(module, (model.data(rows=1)[1],), path, dynamo=False, opset_version=14)
    X, x = model.data()
    found = bk.from_onnx(path).predict(X)
    np.testing.assert_allclose(found, model.expected(module, x), 1e-4, 1e-5, strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["an LSTM's last step", "final states", "steps first"])
def test_a_dynamic_length_stays_free(name, tmp_path):
    model, path = MODELS[name], tmp_path / "model.onnx"
    module = randomized(model.module).eval()
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "first", 1: "second"}}}
    torch.onnx.export(module, (model.data(rows=1)[1],), path, dynamo=False, **axes)
    X, x = model.data(length=13)
    found = bk.from_onnx(path).predict(X)
    np.testing.assert_allclose(found, model.expected(module, x), 1e-4, 1e-5, strict=True)
