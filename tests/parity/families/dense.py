"""Dense layers, on each path through the products."""

from brisknet import (
    SGD,
    Adam,
    BatchNorm,
    Conv2D,
    Dense,
    MaxPool2D,
)
from parity.problem import (
    Case,
    images,
    mostly_zero,
)
from parity.pytorch import F
from support import squared_error

CASES = PATHS = {
    "depth blocks": Case(531, [Dense(541, "relu"), Dense(37, "tanh"), Dense(2)], rows=9, epochs=1),
    "packed strips": Case(
        150, [Dense(521, "tanh"), Dense(131, "gelu"), Dense(2)], rows=67, epochs=1
    ),
    "row blocks": Case(301, [Dense(35, "tanh"), Dense(310, "tanh"), Dense(3)], rows=701, epochs=1),
    "slices of rows": Case(
        5, [Dense(33, "tanh"), Dense(2, "softmax")], rows=3001, weighted=True, epochs=1
    ),
    "slices of columns": Case(
        300,
        [Dense(270, "relu"), Dense(200, "silu"), Dense(3)],
        rows=14,
        epochs=1,
        optimizer=SGD(0.002),
    ),
    "parts of the input": Case(
        1031,
        [Dense(301, "tanh"), Dense(70, "relu"), Dense(2)],
        rows=21,
        epochs=1,
        optimizer=SGD(0.002),
    ),
    "sorted sparse entries": Case(
        1400,
        [Dense(210, "tanh"), Dense(2)],
        rows=9,
        epochs=1,
        sparse=True,
        inputs=mostly_zero,
        optimizer=SGD(0.002),
    ),
    "one long row": Case(
        1100,
        [Dense(230, "relu"), Dense(50), Dense(1)],
        rows=2,
        epochs=1,
        inputs=mostly_zero,
        optimizer=SGD(1e-4),
    ),
    "narrow layers": Case(
        130, [Dense(4, "relu"), Dense(90, "relu"), Dense(7), Dense(65, "tanh"), Dense(1)]
    ),
    "many classes": Case(9, [Dense(301, "softmax")], rows=40),
    "wide adam": Case(
        90,
        [Dense(170, "tanh"), Dense(70, "tanh"), Dense(2)],
        rows=150,
        epochs=1,
        optimizer=Adam(epsilon=1e-3),
    ),
    "wide clipping": Case(
        90, [Dense(170, "tanh"), Dense(2)], rows=150, epochs=1, optimizer=SGD(0.1, clip_norm=0.5)
    ),
    "python loss on slices": Case(
        40, [Dense(90, "tanh"), Dense(2)], rows=500, epochs=1, loss=squared_error, weighted=True
    ),
    "no bias": Case(
        6, [Dense(35, "tanh", bias=False), Dense(19, bias=False), BatchNorm(), Dense(2, bias=False)]
    ),
    "dense on the last axis": Case((5, 3), [Dense(19, "relu"), Dense(4, "tanh"), Dense(2)]),
    "dense on each pixel": images(
        (4, 3, 2), Conv2D(5, 2, bias=False), Dense(17, "tanh"), MaxPool2D()
    ),
    "sparse": Case(50, [Dense(21, "relu"), Dense(2)], sparse=True, inputs=mostly_zero),
    "sparse and narrow": Case(300, [Dense(2, "softmax")], sparse=True, inputs=mostly_zero),
    "sparse and long": Case(
        2100, [Dense(40, "tanh"), Dense(1)], sparse=True, inputs=mostly_zero, epochs=1
    ),
    "sparse and wide": Case(
        60,
        [Dense(230), BatchNorm(activation="tanh"), Dense(1)],
        rows=90,
        epochs=1,
        sparse=True,
        inputs=mostly_zero,
    ),
}


TORCH = {
    "activation": lambda layer, x, w, mode: x,
    "dense": lambda layer, x, w, mode: F.linear(x, w[0].T, *w[1:]),
}
