"""Targets and gradients must belong to the steps that they are given for."""

import numpy as np
import pytest

import brisknet as bk


def test_targets_whose_steps_stand_in_another_order_are_refused():
    pd = pytest.importorskip("pandas")
    log = pd.DataFrame({"unit": [0, 0, 1, 1, 1], "time": [1, 2, 3, 1, 2], "state": [0, 1, 0, 1, 1]})
    groups = [group for _, group in log.groupby("unit")]
    X = [group.sort_values("time")[["time"]] for group in groups]
    net = bk.Network([bk.GRU(2, True), bk.Dense(2, "softmax")], (None, 1))
    with pytest.raises(ValueError, match=r"y\[1\] has the same index as X\[1\] in another order"):
        net.fit(X, [group.state for group in groups])
    y = [group.sort_values("time").state for group in groups]
    assert net.evaluate(X, y) == net.evaluate(X, [[0, 1], [1, 1, 0]])


@pytest.mark.parametrize("method", ["input_gradient", "train_on_gradient"])
def test_a_gradient_of_another_length_is_named(method):
    net = bk.Network([bk.GRU(2, True)], (None, 2))
    X = [np.ones((3, 2)), np.ones((1, 2))]
    with pytest.raises(ValueError, match=f"{method}: output_gradient has 1 steps in row 0"):
        getattr(net, method)(X, X[::-1])
