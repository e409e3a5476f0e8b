"""C++ loads every kind of network that Python saves, and predicts the same."""

from pathlib import Path

import numpy as np
import pytest

import brisknet as bk
import zoo
from brisknet._base import _native
from support import by_name, classification, regression, regressor


def flat(rows):
    return np.concatenate([np.ravel(row) for row in rows])


def starts_of(rows):
    return np.cumsum([0, *map(len, rows)], dtype=np.int64)


@pytest.fixture
def compare(run_model, path):
    """Hold C++'s outputs and classes to Python's, and return how many outputs had classes."""

    def compare(saved, X, is_saved=False):
        if not is_saved:
            saved.save(path)
        net = getattr(saved, "_network", saved)  # of a QuantizedNetwork
        graph, folder = net._model.config.graph, path.parent
        for index, port in enumerate(graph.inputs):
            rows = by_name(X, port.name)[port.name]
            flat(rows).astype(np.float64).tofile(folder / f"input{index}.values")
            if port.shape[0] is None:
                starts_of(rows).tofile(folder / f"input{index}.starts")
        isa, *lines = run_model(path, folder)
        names = [name for name, _ in graph.outputs]
        assert lines == [port.name for port in graph.inputs] + names

        # One instruction set gives the same bits in both languages.
        is_exact = _native.core.__name__.endswith(isa)
        is_coarse = net is not saved or net.precision == "bfloat16"
        tolerance = 0 if is_exact else 0.05 if is_coarse else 1e-4
        outputs = by_name(net.predict(X), names[0])
        try:
            classes = by_name(net.predict_classes(X), names[0])
        except ValueError:
            classes = {}
        for index, output in enumerate(net._model.architecture.outputs):
            stem, expected = folder / f"output{index}", outputs[output.name]
            shape = np.fromfile(f"{stem}.shape", np.int64)
            assert shape.tolist() == [extent or -1 for extent in output.shape]
            values = np.fromfile(f"{stem}.values")
            np.testing.assert_allclose(values, flat(expected), rtol=tolerance, atol=tolerance)
            if output.shape[0] is None:
                starts = np.fromfile(f"{stem}.starts", np.int64)
                np.testing.assert_array_equal(starts, starts_of(expected))
            if output.name in classes and (is_exact or not is_coarse):
                found = np.fromfile(f"{stem}.classes", np.int64)
                np.testing.assert_array_equal(found, flat(classes[output.name]))
        return len(classes)

    return compare


@pytest.mark.parametrize("precision", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_every_network(name, precision, compare):
    net, X, _ = zoo.trained(name, precision=precision)
    compare(net, X)


@pytest.mark.filterwarnings("ignore:quantize")
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_every_network_in_int8(name, compare):
    net, X, _ = zoo.trained(name)
    if name == "decoder":  # which has only transposed convolutions
        net = bk.Network([net, bk.Dense(2)], net.input_shape, seed=0)
    compare(net.quantize(X), X)


@pytest.mark.parametrize("name", ["text of any length", "signal of any length"])
def test_sequences_of_different_lengths(name, compare):
    net, X, _ = zoo.trained(name)
    compare(net, [row[: 3 + index % 7] for index, row in enumerate(X)])


@pytest.mark.parametrize(
    ("units", "activation", "loss"),
    [(1, "sigmoid", None), (1, None, "binary_cross_entropy"), (3, None, "cross_entropy")],
)
def test_classes_of_probabilities_and_of_logits(units, activation, loss, compare):
    net, X = bk.Network([bk.Dense(units, activation)], 4, loss=loss, seed=0), classification()[0]
    assert len(set(net.predict_classes(X))) > 1
    assert compare(net, X) == 1


def test_data_far_from_zero_keeps_its_digits(compare):
    X, y = regression()
    X, y = X.astype(np.float64) + 1e9, 1e3 * y + 1e6
    net = regressor(bk.Standardize(), scale_targets=True)
    net.fit(X, y, epochs=2)
    compare(net, X)


def test_a_checkpoint_with_a_python_loss(compare, path):
    X, y = regression()
    net = regressor(loss=lambda outputs, targets: (0.0, outputs - targets))
    net.fit(X, y, epochs=2, callbacks=bk.Checkpoint(path))
    compare(net, X, is_saved=True)


@pytest.mark.parametrize("name", ["go1_policy", "mnist", "ultraface_slim"])
def test_public_onnx_models(name, data_dir, compare):
    net = bk.from_onnx(data_dir / "onnx" / f"{name}.onnx")
    compare(net, zoo.data(net, 2)[0])


@pytest.mark.parametrize("name", ["two inputs and outputs", "recurrent", "general layers"])
def test_networks_that_came_through_onnx(name, compare, tmp_path):
    zoo.trained(name)[0].export_onnx(tmp_path / "model.onnx")
    net = bk.from_onnx(tmp_path / "model.onnx")
    compare(net, zoo.data(net)[0])


def test_a_file_of_format_1_that_was_saved_again(compare):
    net = bk.load(Path(__file__).parents[1] / "format_1/cases/scaled.safetensors")
    compare(net, regression()[0][:, :3])


def test_the_names_of_columns_and_classes(run_model, tmp_path):
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame(np.eye(2), columns=['"}[\\', "größe"])
    net, path = bk.Network([bk.Dense(2, "softmax")], 2), tmp_path / "größe"
    net.fit(X, pd.DataFrame(np.eye(2), columns=["cat", "dog"]), epochs=1)
    net.save(path)
    assert run_model(path)[1:] == ['input\t"}[\\\tgröße', "output\tcat\tdog"]
