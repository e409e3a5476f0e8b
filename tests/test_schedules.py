import numpy as np
import pytest

import brisknet as bk
from brisknet.schedules import Cosine, Exponential, InverseTime, OneCycle, Step
from support import refused, regression, regressor


def rates_used(schedule, *fits):
    """Return each step's rate, read off a bias whose gradient is always 1."""
    net = bk.Network([bk.Dense(1)], 1, "mae", bk.SGD(schedule), precision="float64")
    biases = [0.0]
    for epochs in fits:
        net.fit([0], [-1e6], epochs, callbacks=lambda _: biases.append(net.get_weights()[1][0]))
    return -np.diff(biases)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Step(1, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (Exponential(1, 0.25, 2), [1, 0.5, 0.25, 0.125, 0.0625]),
        (InverseTime(1, 1), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
        (Cosine(1, 4, warmup_steps=2, final_rate=0.2), [0.5, 1, 1, 0.6, 0.2]),
        (lambda step: step % 2, [0, 1, 0, 1, 0]),
    ],
)
def test_a_schedule_carries_on_from_fit_to_fit(schedule, expected):
    np.testing.assert_allclose([schedule(step) for step in range(5)], expected)
    np.testing.assert_allclose(rates_used(schedule, 2, 3), expected)


def test_a_schedule_without_a_length_spans_each_fit():
    np.testing.assert_allclose(rates_used(Cosine(1), 2, 3), [1, 0.5, 1, 0.75, 0.25])
    with pytest.raises(ValueError, match="needs steps="):
        regressor(optimizer=bk.SGD(Cosine(1))).train_on_batch(*regression())


def test_one_cycle_is_pytorchs():
    torch = pytest.importorskip("torch")
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    theirs = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=23)
    expected = []
    for _ in range(23):
        expected += theirs.get_last_lr()
        optimizer.step()
        theirs.step()
    np.testing.assert_allclose(OneCycle(0.1, 23)(np.arange(23)), expected)


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_very_short_cycles_stay_in_range(steps):
    rates = OneCycle(0.1, steps)(np.arange(steps + 2))
    assert ((rates > 0) & (rates <= 0.1)).all()


@pytest.mark.parametrize(
    ("rate", "error"), [(-1.0, ValueError), (np.nan, ValueError), (None, TypeError)]
)
def test_a_bad_rate_is_found_before_the_epoch(rate, error):
    net = regressor(optimizer=bk.SGD(lambda step: rate if step == 2 else 0.01))
    with refused(net, error, "learning rate of step 2"):
        net.fit(*regression())
