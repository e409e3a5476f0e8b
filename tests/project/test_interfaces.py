"""One short use of each interface, which .ci/lowest repeats with the oldest dependencies."""

import ast
import importlib.metadata
import inspect
import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import brisknet as bk
from support import classification, classifier, regression, regressor, run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*(converge|Maximum iterations)")

X, Y = regression()
_, CLASSES = classification()


def test_every_imported_library_is_declared_with_a_floor():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8")
    project = tomllib.loads(text)["project"]
    extras = project["optional-dependencies"]
    for_users = [extras[name] for name in extras.keys() - {"benchmarks", "test"}]
    floors = re.findall(r"([\w-]+)>=", str([project["dependencies"], *for_users]))
    imported = set()
    for source in Path(bk.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    # Whoever hands over a PyTorch module has PyTorch.
    imported -= {"brisknet", "torch", *sys.stdlib_module_names}
    assert {"scikit-learn" if name == "sklearn" else name for name in imported} <= set(floors)


def test_a_network_trains_with_a_progress_bar_and_is_saved(tmp_path, capsys):
    net = classifier(bk.Standardize(), optimizer=bk.Adam(0.05))
    net.fit(X, CLASSES, epochs=20, progress=True, callbacks=bk.Checkpoint(tmp_path / "net", 20))
    assert "20/20" in capsys.readouterr().err
    assert bk.load(tmp_path / "net").evaluate(X, CLASSES)["accuracy"] > 0.9


def test_lbfgs_fits_sparse_rows():
    sparse = pytest.importorskip("scipy.sparse")
    net = regressor(optimizer="lbfgs")
    net.fit(sparse.csr_array(X), Y, epochs=50)
    assert net.evaluate(X, Y, metrics="r2")["r2"] > 0.99


def test_threadpoolctl_sees_the_blas_under_lbfgs():
    """L-BFGS holds it to one thread, or its bits would depend on the number of cores."""
    pytest.importorskip("scipy")
    bundled = {file.name for file in importlib.metadata.files("scipy") if "openblas" in file.name}
    bundled = {name for name in bundled if re.search(r"\.(so|dll|dylib)", name)}
    if not bundled:
        pytest.skip("this SciPy brings no OpenBLAS of its own")
    result = run_python("import scipy.optimize, threadpoolctl as t; print(t.threadpool_info())")
    assert all(name in result.stdout for name in bundled)


@pytest.mark.parametrize(
    ("name", "y", "options"),
    [
        ("MLPClassifier", CLASSES % 2, {"early_stopping": True}),
        ("MLPRegressor", Y, {"solver": "lbfgs"}),
        ("MLPRegressor", np.abs(Y).round(), {"loss": "poisson"}),
    ],
)
def test_the_drop_ins_match_scikit_learn(name, y, options):
    theirs = getattr(pytest.importorskip("sklearn.neural_network"), name)
    ours = getattr(importlib.import_module("brisknet.sklearn"), name)
    assert inspect.signature(theirs).parameters.keys() <= inspect.signature(ours).parameters.keys()
    options = {"hidden_layer_sizes": (8,), "max_iter": 5, "random_state": 0, **options}
    first, second = (kind(**options).fit(X, y, 1 + CLASSES) for kind in (ours, theirs))
    np.testing.assert_allclose(first.predict(X), second.predict(X), atol=1e-6)
    np.testing.assert_allclose(first.to_sklearn().predict(X), first.predict(X), atol=1e-9)


@pytest.mark.parametrize(("y", "precision"), [(CLASSES > 0, "float64"), (CLASSES, "float32")])
def test_a_drop_in_is_exported(y, precision, tmp_path):
    pytest.importorskip("sklearn")
    onnxruntime = pytest.importorskip("onnxruntime")
    from brisknet.sklearn import MLPClassifier

    rows = X.astype(precision)
    mlp = MLPClassifier((8,), max_iter=5, random_state=0).fit(rows, y.astype(str))
    mlp.export_onnx(tmp_path / "mlp.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "mlp.onnx")
    labels, probabilities = session.run(None, {"input": rows})
    assert labels.tolist() == mlp.predict(rows).tolist()
    np.testing.assert_allclose(probabilities, mlp.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize(
    ("library", "frame"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_the_tabular_estimators_read_a_frame(library, frame, tmp_path):
    pytest.importorskip("sklearn")
    from brisknet.tabular import TabularClassifier, TabularRegressor

    roofs = np.array(["flat", "tiled", "thatched"])[CLASSES]
    columns = {
        "area": [None, *X[1:, 3].tolist()],
        "roof": [*roofs[:-1].tolist(), None],
        "sold": (np.datetime64("2020-01-01", "ms") + np.arange(200).astype("m8[D]")).tolist(),
    }
    table = getattr(pytest.importorskip(library), frame)(columns)
    for kind, y in [(TabularRegressor, X[:, 3] + CLASSES), (TabularClassifier, roofs)]:
        model = kind(effort=0.2, n_members=2, n_jobs=2).fit(table, y)
        assert model.score(table, y) > 0.8
        model.save(tmp_path / "model")
        np.testing.assert_array_equal(
            bk.load(tmp_path / "model").predict(table), model.predict(table)
        )


def test_every_plot_is_drawn():
    figure = pytest.importorskip("matplotlib.figure").Figure(dpi=30)
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    from brisknet import plot

    axes = figure.subplots(1, 6)
    net = bk.Network([bk.Dense(3, "softmax")], 2)
    convolution = bk.Network([bk.Conv2D(2, 2)], (4, 4))
    plot.learning_curves(net.fit(X[:, :2], CLASSES, epochs=2), ax=axes[0])
    plot.decision_boundary(net, X[:, :2], CLASSES, ax=axes[1])
    plot.confusion_matrix(CLASSES, net.predict_classes(X[:, :2]), ax=axes[2])
    plot.network(net, ax=axes[3])
    plot.filters(convolution, ax=axes[4])
    plot.feature_maps(convolution, X[:4], ax=axes[5])
    FigureCanvasAgg(figure).draw()
    assert all(ax.has_data() for ax in axes)
