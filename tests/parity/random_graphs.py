"""Draws a graph from a seed, for the neighbours that nobody thought of listing."""

import math
import os
import random
from contextlib import suppress

import brisknet as bk
from brisknet.layers import Add, Multiply, Subtract
from parity.families.functions import ACTIVATIONS, LOSSES, last_activations
from parity.problem import Case, mostly_zero

WIDTHS = [1, 2, 3, 5, 8, 9, 16, 17, 33]
CHANNELS = [1, 2, 3, 8, 9, 17]
# From one row to several microbatches, which have 96 or 288.
ROWS = [1, 2, 3, 7, 7, 19, 19, 40, 101, 230, 610]
MOST_VALUES = 700  # in one example of any value
# The Tweedie loss must follow exp, which would overflow.
STABLE_LOSSES = [loss for loss in LOSSES if loss != "tweedie"]
# Clipping keeps a product of products from running away.
OPTIMIZERS = [
    bk.SGD(0.002, clip_value=1.0),
    bk.SGD(0.002, 0.5, nesterov=True, clip_norm=1.0),
    bk.AdamW(0.002, epsilon=0.1, weight_decay=0.5),
    bk.RMSprop(0.002, 0.9, 0.1, clip_value=0.1),
]


class Builder:
    """Grows a graph by steps. Each takes a value and makes another, or raises ValueError."""

    def __init__(self, seed, values, shifts=True):
        self.random, self.values, self.shifts = random.Random(seed), list(values), shifts
        self.choose, self.unread, self.reusable = self.random.choice, list(values), []

    def chance(self, probability):
        return self.random.random() < probability

    def activation(self):
        """Layers fuse around ReLU and linear ones, so those come often. exp would overflow."""
        return self.choose([None, None, "relu", self.choose(sorted({*ACTIVATIONS} - {"exp"}))])

    def options(self):
        return {"activation": self.activation(), "trainable": self.chance(0.8)}

    def product(self, shape, width=None):
        """A dense layer or a convolution, which changes only the channels."""
        options = self.options() | {"bias": self.chance(0.8)}
        width = width or self.choose([shape[-1], self.choose(CHANNELS if shape[1:] else WIDTHS)])
        if len(shape) == 1 or self.chance(0.25):
            return bk.Dense(width, **options)
        kind = bk.Conv1D if len(shape) == 2 else bk.Conv2D
        return kind(width, self.choose([1, 2, 3, 3]), padding="same", **options)

    def keeping_shape(self, shape):
        # A large epsilon keeps the normalisation of two nearly equal values from magnifying
        # rounding.
        return self.choose(
            [
                bk.Activation(self.activation()),
                bk.BatchNorm(epsilon=0.3, **self.options()),
                bk.BatchNorm(epsilon=0.3, **self.options()),
                bk.LayerNorm(0.3, **self.options()),
                bk.Dropout(self.choose([0.0, 0.25, 0.25])),
                bk.Rescale(-0.75, 0.25),
                bk.Standardize(),
                bk.Scale(**self.options()),
                bk.Blend("tanh"),
                bk.RandomShift(1) if shape[1:] and self.shifts else bk.Dropout(0.1),
            ]
        )

    def apply(self, layer, x):
        value = layer(x)
        self.reusable.append((layer, x.shape))
        return value

    def partners(self, fits):
        """Values that fit, with those that nothing reads yet three times as likely."""
        return [value for value in self.values + 2 * self.unread if fits(value.shape)]

    def read(self, value):
        self.unread = [other for other in self.unread if other is not value]
        return value

    # The steps

    def multiply_by_weights(self, x):
        return self.apply(self.product(x.shape), x)

    def transform(self, x):
        return self.apply(self.keeping_shape(x.shape), x)

    def share(self, x):
        """Call an earlier layer again, on this value or on one of another height and width."""
        fitting = [
            layer
            for layer, shape in self.reusable
            if (len(shape), shape[-1]) == (len(x.shape), x.shape[-1])
            and (shape == x.shape or not isinstance(layer, bk.Network))
        ]
        return self.choose(fitting)(x) if fitting else self.multiply_by_weights(x)

    def pool(self, x):
        if len(x.shape) == 1:
            return self.reshape(x)
        name = self.choose(["MaxPool", "MaxPool", "AvgPool", "GlobalAvgPool"])
        window = () if "Global" in name else (self.choose([2, 3]), self.choose([1, 2]), "same")
        return getattr(bk, f"{name}{len(x.shape) - 1}D")(*window)(x)

    def recur(self, x):
        kind, trainable = self.choose([bk.RNN, bk.GRU, bk.LSTM]), self.chance(0.8)
        layer = kind(self.choose(CHANNELS), self.chance(0.7), self.chance(0.4), trainable=trainable)
        return self.apply(layer, x)

    def attend(self, x):
        options = {"bias": self.chance(0.8), "trainable": self.chance(0.8)}
        attention = bk.SelfAttention(self.choose([1, 2, 3]), self.chance(0.5), **options)
        layer = self.choose([attention, attention, bk.PositionEmbedding(x.shape[0] + 1)])
        # Large values would saturate the softmax, which magnifies their rounding.
        value = self.apply(layer, bk.Activation("tanh")(x) if layer is attention else x)
        self.read(x)
        return value

    def reshape(self, x):
        size, shape = math.prod(x.shape), []
        for _ in range(self.choose([0, 1, 2])):
            shape.append(self.choose([n for n in range(1, 7) if size % n == 0]))
            size //= shape[-1]
        return (bk.Reshape((*shape, size)) if shape else bk.Flatten())(x)

    def take_channels(self, x):
        start = self.random.randrange(x.shape[-1])
        return x[..., start : self.random.randint(start + 1, x.shape[-1])]

    def combine(self, x):
        def broadcasts(shape):
            pairs = zip(shape[::-1], x.shape[::-1], strict=False)
            return all(a == b or 1 in (a, b) for a, b in pairs)

        other = self.choose(self.partners(broadcasts))
        if self.chance(0.3):  # as a gate is made, from any value
            flat = bk.Flatten()(self.choose(self.values))
            other = bk.Dense(self.choose([1, x.shape[-1]]), "tanh")(flat)
        kind = self.choose([Add(self.activation()), Add(), Subtract(), Multiply()])
        return kind(*self.random.sample([x, other], 2))

    def concatenate(self, x):
        fitting = self.partners(lambda shape: shape[:-1] == x.shape[:-1])
        values = [x, *self.random.choices(fitting, k=self.choose([1, 1, 2]))]
        return bk.concatenate(self.random.sample(values, len(values)))

    def residual(self, x):
        width = self.choose([x.shape[-1], self.choose(CHANNELS)])
        layers = [self.product(x.shape, width), self.keeping_shape(x.shape)]
        shortcut = None if width == x.shape[-1] else [self.product(x.shape, width)]
        return self.apply(bk.Residual(layers, shortcut, self.activation()), x)

    def nest(self, x):
        start = bk.Input(x.shape)
        inner = Builder(self.random.random(), [start], self.shifts)
        inner.grow(2, nests=False)
        ends = {"last": inner.values[-1]}
        if self.chance(0.3):  # which the outer graph leaves unused
            ends["spare"] = inner.transform(inner.multiply_by_weights(self.choose(inner.values)))
        network = bk.Network.from_graph(start, ends if len(ends) > 1 else ends["last"], "mse")
        return network(x)["last"] if len(ends) > 1 else self.apply(network, x)

    def grow(self, count, nests=True):
        steps = 3 * [self.multiply_by_weights, self.transform, self.combine] + 2 * [self.share]
        steps += [self.pool, self.reshape, self.take_channels, self.concatenate, self.residual]
        goal = len(self.values) + count
        while len(self.values) < goal:
            x = self.choose(self.unread if self.chance(0.7) else self.values)
            on_steps = [self.recur, self.attend] * 3 * (len(x.shape) == 2)
            with suppress(ValueError):
                value = self.choose(steps + on_steps + [self.nest] * nests)(x)
                if math.prod(value.shape) <= MOST_VALUES:
                    for source in value._source.inputs:
                        self.read(source)
                    self.values.append(value)
                    self.unread.append(value)

    def head(self, loss):
        """An output for this loss, which reads all that nothing else does."""
        sources = self.unread or [self.choose(self.values)]
        flat, self.unread = [bk.Flatten()(value) for value in sources], []
        x = bk.concatenate(flat) if flat[1:] else flat[0]
        last = self.choose([*last_activations(loss), *([None] if "entropy" in loss else [])])
        last = "softplus" if last == "exp" else last
        self.values.append(bk.Dense(self.choose([2, 3, 17]), last)(x))
        return self.values[-1]


def random_case(seed):
    draw = random.Random(seed)

    def shape():
        spatial = [draw.randint(1, 6) for _ in range(draw.choice([0, 0, 1, 2, 2]))]
        return (*spatial, draw.choice(CHANNELS if spatial else WIDTHS))

    shapes = {f"x{i}": shape() for i in range(draw.choice([1, 1, 2, 3]))}
    if draw.random() < 0.3:
        shapes["sparse"] = draw.choice([7, 40, 300])
    losses = {f"y{i}": draw.choice(STABLE_LOSSES) for i in range(draw.choice([1, 1, 2, 3]))}
    has_inner_output, steps = draw.random() < 0.3, draw.randint(2, 9)

    def graph(*inputs):
        # Only a dense layer can read sparse rows.
        values = [bk.Dense(9, "tanh")(x) if x.name == "sparse" else x for x in inputs]
        values += [bk.Dense(17)(x) for x in inputs if x.name == "sparse" and seed % 2]
        # An inner output may have a target at each pixel, which a shift would leave behind.
        builder, outputs = Builder(seed, values, shifts=not has_inner_output), {}
        for name, loss in losses.items():
            builder.grow(2 if outputs else steps)  # later steps may read earlier outputs
            outputs[name] = builder.head(loss)
            builder.unread = [builder.choose(builder.values)]
        return outputs | ({"inner": builder.choose(builder.values)} if has_inner_output else {})

    is_flat = all(len(shapes[name]) == 1 for name in shapes if name != "sparse")
    return Case(
        shapes,
        graph,
        loss=losses | ({"inner": "huber"} if has_inner_output else {}),
        loss_weights={name: draw.choice([1, 0.25, 3, 0]) for name in list(losses)[1:]},
        optimizer=draw.choice(OPTIMIZERS),
        rows=draw.choice(ROWS if is_flat else ROWS[:-1]),
        epochs=1,
        weighted=draw.choice([False, True, "y0"]),
        inputs={"sparse": mostly_zero},
        sparse="sparse",
        unmeasured=draw.random() < 0.2,
    )


# This graph pools fourth powers, so in every draw some maxima are tied to within rounding.
UNDECIDABLE = {37}

# BRISKNET_GRAPHS=1000 hunts further than the suite does.
GRAPHS = {
    f"random graph {seed}": random_case(seed)
    for seed in range(int(os.environ.get("BRISKNET_GRAPHS", "61")))
    if seed not in UNDECIDABLE
}
