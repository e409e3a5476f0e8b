"""Layers that shift and scale values. All keep their input's shape."""

from brisknet._base import _checks, _native
from brisknet._base._types import Shape
from brisknet.layers._base import ActivationLike, Layer, TrainableLayer


class BatchNorm(TrainableLayer):
    """Batch normalisation of each feature or channel: Z = gain * (x - mean) / std + bias.

    std is sqrt(variance + epsilon). Training uses the batch's mean and biased variance and tracks
    running ones, the variance unbiased; prediction and a frozen layer use the running ones.
    The weights are gain, bias, running mean and running variance, each (channels,).

    Args:
        momentum: The share of each batch in the running statistics.
        epsilon: Added to the variance.
        activation, weights, trainable, rate_factor, bias_rate_factor: As for `Dense`.
    """

    momentum: float = 0.1
    epsilon: float = 1e-5
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("momentum", _checks.real, at_least=0, at_most=1)
        self._check("epsilon", _checks.real, above=0)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"gain": shape[-1:], "bias": shape[-1:]}

    def statistic_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"mean": shape[-1:], "variance": shape[-1:]}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.batch_norm(self.momentum, self.epsilon)


class LayerNorm(TrainableLayer):
    """Layer normalisation: Z = gain * (x - mean) / sqrt(variance + epsilon) + bias.

    Mean and variance are taken over the last axis of each example, so rows never mix.
    The weights are gain and bias, each (channels,).

    Args:
        epsilon: Added to the variance.
        activation, weights, trainable, rate_factor, bias_rate_factor: As for `Dense`.
    """

    epsilon: float = 1e-5
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("epsilon", _checks.real, above=0)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"gain": shape[-1:], "bias": shape[-1:]}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.layer_norm(self.epsilon)


class Standardize(Layer):
    """Computes (x - mean) / deviation for each feature or channel.

    The first `fit` measures both on its training rows, unless `set_weights` has given them.
    A constant feature gets the deviation 1. The weights are mean and deviation, each (channels,).
    """

    def statistic_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"mean": shape[-1:], "deviation": shape[-1:]}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.standardize()


class Rescale(Layer):
    """Computes x * scale + offset; `Rescale(1 / 255)` suits uint8 images."""

    scale: float
    offset: float = 0.0

    def __post_init__(self) -> None:
        self._check("scale", _checks.real)
        self._check("offset", _checks.real)

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.rescale(self.scale, self.offset)
