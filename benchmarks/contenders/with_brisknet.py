"""brisknet, through the calls that a user makes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import brisknet as bk

from .. import nets
from .base import Array, Model

_OPTIMIZERS: dict[str, Any] = {
    "adam": bk.Adam,
    "adamw": partial(bk.AdamW, weight_decay=nets.WEIGHT_DECAY),
    "sgd": bk.SGD,
    "momentum": partial(bk.SGD, momentum=nets.MOMENTUM),
    "nesterov": partial(bk.SGD, momentum=nets.MOMENTUM, nesterov=True),
    "rmsprop": bk.RMSprop,
}


class Brisknet(Model):
    has_bfloat16 = has_int8 = has_kinds = True

    def build(self) -> None:
        bk.set_num_threads(self.threads or None)
        self.inputs = self.array_or_csr()
        self.network: Any = self._make_network()
        if self.job.int8:
            self.network = self.network.quantize(self.sample())

    def _make_network(self) -> bk.Network:
        net = self.net
        options: dict[str, Any] = {
            "loss": bk.Quantile(nets.QUANTILE) if net.loss == "quantile" else net.loss,
            "optimizer": _OPTIMIZERS[net.optimizer](learning_rate=nets.LEARNING_RATE),
            "precision": "bfloat16" if self.job.bfloat16 else net.precision,
        }
        if isinstance(net, nets.Kind):
            return net.in_brisknet(**options)
        output = replace(net.layers[-1], activation=net.output_activation)
        layers = replace(net, layers=(*net.layers[:-1], output)).walk()
        built = [self._layer(place, *layer) for place, layer in enumerate(layers)]
        return bk.Network(built, net.input_shape, **options)

    def fit(self, epochs: int) -> None:
        self.network.fit(
            self.inputs, self.y, epochs=epochs, batch_size=self.net.batch, progress=False
        )

    def predict(self) -> Array:
        return self.network.predict(self.inputs)

    def evaluate(self) -> dict[str, float]:
        return self.network.evaluate(self.inputs, self.y)

    def _layer(self, place: int, layer: nets.Layer, shape: nets.Shape) -> Any:
        options: dict[str, Any] = {"activation": layer.activation}
        if place in self.matrices:
            options["weights"] = [self.matrices[place], np.zeros(layer.output_shape(shape)[-1])]
        signal = len(shape) == 2
        match layer:
            case nets.Dense(units):
                return bk.Dense(units, **options)
            case nets.Conv(filters, kernel, stride):
                convolution = bk.Conv1D if signal else bk.Conv2D
                return convolution(filters, kernel, stride=stride, padding=kernel // 2, **options)
            case nets.Pool("max", size):
                return bk.MaxPool1D(size) if signal else bk.MaxPool2D(size)
            case nets.Pool("average", size):
                return bk.AvgPool1D(size) if signal else bk.AvgPool2D(size)
            case nets.GlobalPool():
                return bk.GlobalAvgPool1D() if signal else bk.GlobalAvgPool2D()
            case nets.Flatten():
                return bk.Flatten()
            case nets.BatchNorm():
                return bk.BatchNorm(**options)
            case nets.LayerNorm():
                return bk.LayerNorm(**options)
            case nets.Dropout(rate):
                return bk.Dropout(rate)
            case nets.Rescale(scale):
                return bk.Rescale(scale)
            case nets.Flip():
                return bk.RandomFlip()
            case nets.Shift(pixels):
                return bk.RandomShift(pixels)
        return bk.Activation(layer.activation)
