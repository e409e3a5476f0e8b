"""Arrow's containers are read as pandas' are."""

import numpy as np
import pytest

import brisknet as bk
from brisknet.sklearn import MLPClassifier, MLPRegressor

pa = pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PLAIN, Y = [1.0, 2.0, 3.0, 4.0], np.array([0, 1, 0, 1])
WHOLE = pa.array([5, 7, 5, 7]).dictionary_encode()
GAPS = [pa.array([5, None, 5, 7]).dictionary_encode(nulls) for nulls in ("mask", "encode")]
MODELS = [lambda: bk.Network([bk.Dense(1)], 2), lambda: MLPRegressor(max_iter=1)]


@pytest.mark.parametrize("gap", GAPS, ids=["index", "value"])
@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("container", [pa.table, pa.record_batch])
def test_a_null_category_in_x_is_refused(make, container, gap):
    model = make()
    model.fit(container({"a": PLAIN, "b": WHOLE}), Y)
    for use in (model.predict, lambda X: model.fit(X, Y)):
        with pytest.raises(ValueError, match=r"missing values|NaN"):
            use(container({"a": PLAIN, "b": gap}))


@pytest.mark.parametrize("y", [GAPS[0], pa.chunked_array([GAPS[0]]), pa.table({"y": GAPS[0]})])
@pytest.mark.parametrize("make", [*MODELS, lambda: MLPClassifier(max_iter=1)])
def test_a_null_category_in_y_is_refused(make, y):
    with pytest.raises(ValueError, match="missing values, the first in row 1"):
        make().fit(np.ones((4, 2)), y)


@pytest.mark.parametrize("make", MODELS)
def test_a_record_batch_with_moved_columns_is_refused(make):
    model, batch = make(), pa.record_batch({"a": PLAIN, "b": Y})
    model.fit(batch, Y)
    with pytest.raises(ValueError, match="order"):
        model.predict(batch.select(["b", "a"]))
