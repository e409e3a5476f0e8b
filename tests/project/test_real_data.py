"""Published results: the exercises of Andrew Ng's Machine Learning course, and Fashion-MNIST."""

import numpy as np
import pytest

import brisknet as bk


@pytest.fixture
def exercise(data_dir):
    def load(name):
        table = np.loadtxt(data_dir / "course" / f"{name}.txt", delimiter=",")
        return table[:, :-1], table[:, -1]

    return load


def logistic_regression(inputs, l2=0.0):
    layers = [bk.Dense(1, "sigmoid", initializer="zeros")]
    return bk.Network(layers, inputs, optimizer=bk.LBFGS(), l2=l2, precision="float64")


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(("penalty", "cost"), [(0, 0.287629), (1, 0.383770), (3, 0.576051)])
def test_the_digit_network_with_the_given_weights(data_dir, penalty, cost, precision):
    with np.load(data_dir / "course" / "ex4.npz") as data:
        X, y, thetas = data["X"], data["y"], (data["Theta1"], data["Theta2"])
    layers = [bk.Dense(len(t), "sigmoid", weights=[t[:, 1:].T, t[:, 0]]) for t in thetas]
    net = bk.Network(layers, 400, l2=penalty / len(X), precision=precision)
    assert net.evaluate(X, y - 1) == pytest.approx({"loss": cost, "accuracy": 0.9752}, abs=1e-6)


def test_a_line_by_gradient_descent(exercise):
    net = bk.Network([bk.Dense(1, initializer="zeros")], 1, optimizer=bk.SGD(0.01 / 2))
    net.fit(*exercise("ex1data1"), epochs=1500, batch_size=None)
    weight, bias = net.get_weights()
    assert (bias.item(), weight.item()) == pytest.approx((-3.6303, 1.1664), abs=5e-5)


def test_the_price_of_a_house_from_raw_numbers(exercise):
    layers = [bk.Standardize(), bk.Dense(1)]
    net = bk.Network(layers, 2, optimizer=bk.LBFGS(), precision="float64", scale_targets=True)
    net.fit(*exercise("ex1data2"))
    assert net.predict([[1650, 3]]).item() == pytest.approx(293_081.46, abs=0.01)


def test_logistic_regression_at_zero(exercise):
    trace = logistic_regression(2).trace(*exercise("ex2data1"))
    weights, bias = trace.gradients
    assert trace.loss == pytest.approx(0.693, abs=5e-4)
    assert [*bias, *weights[:, 0]] == pytest.approx([-0.1, -12.0092, -11.2628], abs=5e-5)


def test_logistic_regression_at_the_optimum(exercise):
    net, data = logistic_regression(2), exercise("ex2data1")
    net.fit(*data)
    assert net.evaluate(*data) == pytest.approx({"loss": 0.2035, "accuracy": 0.89}, abs=5e-5)


def test_regularised_polynomial_features(exercise):
    X, y = exercise("ex2data2")
    powers = [(degree - j, j) for degree in range(1, 7) for j in range(degree + 1)]
    features = np.prod(X[:, None] ** np.array(powers), axis=2)
    net = logistic_regression(27, l2=1 / len(X))
    net.fit(features, y)
    assert net.evaluate(features, y)["accuracy"] == pytest.approx(0.8305, abs=5e-5)


def test_a_dense_network_on_fashion_mnist(fashion_mnist):
    x_train, y_train, x_test, y_test = fashion_mnist
    layers = [bk.Rescale(1 / 255), bk.Flatten(), bk.Dense(128, "relu"), bk.Dense(10, "softmax")]
    net = bk.Network(layers, (28, 28))
    net.fit(x_train, y_train, epochs=10, batch_size=64)
    accuracy = net.evaluate(x_test, y_test)["accuracy"]
    assert accuracy >= 0.87
    assert net.quantize(x_train[:500]).evaluate(x_test, y_test)["accuracy"] >= accuracy - 0.005
