"""Small networks that between them hold every layer, for the tests that every network must pass.

Each module here is a family. Its `NETWORKS` maps a name to a function that builds the network and
takes `Network`'s keywords. A new module is found by itself.
"""

import importlib
import pkgutil

import numpy as np

STEPS = 9

NETWORKS = {
    name: builder
    for family in pkgutil.iter_modules(__path__)
    for name, builder in importlib.import_module(f"{__name__}.{family.name}").NETWORKS.items()
}


def build(name, **changes):
    return NETWORKS[name](**changes)


def with_steps(shapes):
    """Give each free length the one that `data` uses."""
    return [tuple(STEPS if extent is None else extent for extent in shape) for shape in shapes]


def output_shapes(net):
    return with_steps([output.shape for output in net._model.architecture.outputs])


def data(net, rows=40):
    """Return X and y that suit a network, as dicts where it takes those."""
    random, model = np.random.default_rng(0), net._model
    ports = model.config.graph.inputs
    X = [
        random.normal(0.5, 1.5, (rows, *shape))
        for shape in with_steps(p.given_shape for p in ports)
    ]
    for index, tokens, _ in model.reader.vocabularies:
        X[index] = random.integers(tokens, size=X[index].shape)
    for codes in model.reader.code_columns:  # -1 is a missing category
        X[codes.input].reshape(rows, -1)[:, codes.column] = random.integers(-1, codes.levels, rows)
    y = []
    for loss, shape in zip(model.objective.losses, output_shapes(net), strict=True):
        targets = random.uniform(size=(rows, *shape))
        y.append(targets.argmax(axis=-1) if loss.name == "cross_entropy" else targets)
    by_name = {port.name: part for port, part in zip(ports, X, strict=True)}
    return by_name if len(X) > 1 else X[0], model.by_output(y)


def trained(name, **changes):
    """Return a network whose statistics and optimizer have moved, with its X and y."""
    net = build(name, **changes)
    X, y = data(net)
    net.fit(X, y, epochs=2, batch_size=16)
    return net, X, y
