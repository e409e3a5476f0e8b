"""Small networks that between them hold every layer, for the tests that every network must pass.

Each module here is a family. Its `NETWORKS` maps a name to a function that builds the network and
takes `Network`'s keywords. A new module is found by itself.
"""

import importlib
import pkgutil

import numpy as np

NETWORKS = {
    name: builder
    for family in pkgutil.iter_modules(__path__)
    for name, builder in importlib.import_module(f"{__name__}.{family.name}").NETWORKS.items()
}


def build(name, **changes):
    return NETWORKS[name](**changes)


def output_shapes(net):
    return [output.shape for output in net._model.architecture.outputs]


def data(net, rows=40):
    """Return X and y that suit a network, as dicts where it takes those."""
    random, model = np.random.default_rng(0), net._model
    ports = model.config.graph.inputs
    X = [random.normal(0.5, 1.5, (rows, *port.given_shape)) for port in ports]
    for codes in model.reader.code_columns:  # -1 is a missing category
        X[codes.input].reshape(rows, -1)[:, codes.column] = random.integers(-1, codes.levels, rows)
    y = []
    for loss in model.objective.losses:
        targets = random.uniform(size=(rows, *loss.output.shape))
        y.append(targets.argmax(axis=-1) if loss.name == "cross_entropy" else targets)
    by_name = {port.name: part for port, part in zip(ports, X, strict=True)}
    return by_name if len(X) > 1 else X[0], model.by_output(y)


def trained(name, **changes):
    """Return a network whose statistics and optimizer have moved, with its X and y."""
    net = build(name, **changes)
    X, y = data(net)
    net.fit(X, y, epochs=2, batch_size=16)
    return net, X, y
