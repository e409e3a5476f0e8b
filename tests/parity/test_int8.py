"""The int8 layers give the reference's very numbers, on each instruction set and thread count."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import brisknet as bk
from brisknet import reference
from brisknet.layers._int8 import Int8Dense
from parity.twins import twin_of

pytestmark = pytest.mark.filterwarnings("ignore:quantize. in int8")


def dense(*widths, activation="relu"):
    return [*(bk.Dense(units, activation) for units in widths[:-1]), bk.Dense(widths[-1])]


def conv(filters, kernel, **options):
    return bk.Conv2D(filters, kernel, **{"activation": "relu"} | options)


HEAD = [bk.Flatten(), bk.Dense(5)]
EXACT = {
    "one unit": (1, dense(1)),
    "odd widths": (37, dense(70, 5, 131, 3)),
    "packed in strips": (300, dense(333, 80, 10)),
    "deeper than a block": (1100, dense(66, 2)),
    "signed activations": (20, dense(48, 17, 4, activation=None)),
    "without bias": (9, [bk.Dense(20, "relu", bias=False), bk.Dense(3, bias=False)]),
    "on each step": ((7, 10), dense(33, 6)),
    "lenet": ((20, 20, 1), [conv(6, 5), bk.MaxPool2D(2), conv(16, 5), bk.MaxPool2D(2), *HEAD]),
    "padded": ((9, 11, 3), [conv(70, 3, padding="same"), conv(7, (2, 4), padding="same"), *HEAD]),
    "narrow image": ((6, 3, 2), [conv(3, 3, padding=2), conv(2, 2, padding=((0, 1), (2, 0)))]),
    "strided": ((13, 12, 5), [conv(20, 3, stride=2, padding=1), conv(33, 1, stride=(1, 2))]),
    "dilated": ((12, 12, 6), [conv(9, 3, dilation=2), conv(4, 2, dilation=(3, 1), padding=1)]),
    "large image": ((40, 37, 3), [conv(8, 3, padding=1), bk.MaxPool2D(2), conv(18, 3), *HEAD]),
    "pool of 3": ((14, 14, 2), [conv(17, 3), bk.MaxPool2D(3), conv(4, 2, padding=1)]),
    "overlapping pool": ((11, 11, 2), [conv(8, 3), bk.MaxPool2D(3, 2), conv(4, 2)]),
    "two pools": ((14, 14, 1), [conv(8, 3), bk.MaxPool2D(2), bk.MaxPool2D(2), *HEAD]),
    "one pixel": ((3, 3, 4), [conv(20, 3), conv(6, 1), bk.Dense(3)]),
    "dense between convolutions": ((6, 6, 3), [conv(8, 3), bk.Dense(70, "relu"), conv(5, 3)]),
    "signal": (
        (30, 3),
        [bk.Conv1D(12, 3, padding="causal", dilation=2), bk.MaxPool1D(2), bk.Conv1D(5, 4)],
    ),
    "residual": (
        (8, 8, 16),
        [bk.Residual([conv(16, 3, padding=1), conv(16, 3, padding=1)]), conv(4, 1)],
    ),
}
# Float arithmetic between the layers differs in its last bits, which now and then moves a step.
CLOSE = {
    "tanh": (20, dense(70, 40, 3, activation="tanh")),
    "batch norm": (12, [bk.Dense(30), bk.BatchNorm(), bk.Activation("relu"), bk.Dense(4)]),
    "norm before a pool": (
        (12, 12, 3),
        [bk.Conv2D(20, 3), bk.BatchNorm(), bk.MaxPool2D(2), bk.Activation("elu"), conv(6, 3)],
    ),
    "norm after a pool": ((8, 8, 3), [bk.Conv2D(5, 3), bk.MaxPool2D(2), bk.BatchNorm(), *HEAD]),
    "depthwise": ((8, 8, 3), [conv(8, 3), conv(8, 3, groups=8), conv(12, 1), *HEAD]),
}


@pytest.fixture(params=["1", "0"], ids=["dot products", "in steps"])
def _each_form(request, monkeypatch, isa):
    monkeypatch.setenv("BRISKNET_DOT_PRODUCTS", request.param)


def quantized(shape, layers, rows=50, seed=0):
    """Return the network inside an int8 copy, and rows that partly exceed its sample's range."""
    rng = np.random.default_rng(seed)
    net = bk.Network(layers, shape, seed=seed)
    names = [tensor.name for tensor in net._model.architecture.tensors]
    net.set_weights(
        [
            array if name in ("W", "variance") else rng.normal(size=array.shape)
            for name, array in zip(names, net.get_weights(), strict=True)
        ]
    )
    X = rng.normal(size=(rows, *np.ravel(shape))).astype(np.float32)
    small = net.quantize(X)._network
    X[-1] *= 20
    return small, X


@pytest.mark.usefixtures("_each_form")
@pytest.mark.parametrize("name", EXACT)
def test_results_equal_the_reference(name):
    net, X = quantized(*EXACT[name], rows=310 if np.ndim(EXACT[name][0]) == 0 else 21)
    expected = twin_of(net).predict(X)
    assert np.ptp(expected) > 0
    for rows in (1, 2, 7, len(X)):
        np.testing.assert_array_equal(net.predict(X[-rows:]), expected[-rows:].astype(np.float32))


@pytest.mark.usefixtures("_each_form")
@pytest.mark.parametrize("name", CLOSE)
def test_results_with_float_steps_are_close(name):
    net, X = quantized(*CLOSE[name])
    expected = twin_of(net).predict(X)
    errors = np.abs(net.predict(X) - expected) / expected.std()
    assert np.quantile(errors, 0.9) < 1e-5
    assert errors.max() < 0.1


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("name", EXACT | CLOSE)
@pytest.mark.parametrize("division", ["rows", "columns"])
def test_threads_do_not_change_the_bits(name, division):
    net, X = quantized(*(EXACT | CLOSE)[name], rows=9)
    expected, native = net.predict(X), net._model.engine.native
    native.max_threads = 3
    native.force_division(division)
    for rows in (1, 9):
        np.testing.assert_array_equal(net.predict(X[:rows]), expected[:rows])


@pytest.mark.usefixtures("_each_form")
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_sum_does_not_saturate(sign):
    depth = (2**31 - 1) // 127**2
    arrays = [[1], [0], np.full((depth, 1), 127 * sign), np.ones(depth), np.zeros(depth)]
    net = bk.Network([Int8Dense(1, weights=arrays)], depth)
    assert net.predict(np.full((1, depth), 1e30))[0, 0] == np.float32(sign * depth * 127**2)
    with pytest.raises(ValueError, match="room for 133144 products"):
        bk.Network([Int8Dense(1)], depth + 1)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_random_convolutions(isa, data):
    def draw(least, most):
        return data.draw(st.integers(least, most))

    layers = []
    for _ in range(2):
        padding = (draw(0, 2), draw(0, 2)), (draw(0, 2), draw(0, 2))
        window = {"stride": (draw(1, 2), 1), "dilation": (1, draw(1, 2)), "padding": padding}
        layers.append(conv(draw(1, 80), (draw(1, 3), draw(1, 3)), **window))
        layers += [bk.MaxPool2D((draw(1, 2), draw(1, 2)))] * draw(0, 1)
    net, X = quantized((draw(22, 25), draw(16, 20), draw(1, 20)), layers, 3, draw(0, 99))
    np.testing.assert_array_equal(net.predict(X), twin_of(net).predict(X).astype(np.float32))


def test_the_cases_cover_every_int8_operation():
    nets = [quantized(*case, rows=2)[0] for case in EXACT.values()]
    used = {layer.operation for net in nets for layer in net._model.architecture.layers}
    assert {name for name in reference.TWINS if name.startswith("int8")} <= used
