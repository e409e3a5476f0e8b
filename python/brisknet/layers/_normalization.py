"""Layers that shift and scale values. All keep their input's shape."""

from brisknet._base import _checks
from brisknet.layers._base import ActivationLike, Layer
from brisknet.layers._weighted import TrainableLayer, WeightedLayer

__all__ = ["BatchNorm", "LayerNorm", "Rescale", "Standardize"]


class BatchNorm(TrainableLayer):
    """Batch normalisation of each feature or channel: Z = gain * (x - mean) / std + bias.

    It keeps the shape (..., channels), and std is sqrt(variance + epsilon).

    Training uses the batch's mean and biased variance, and tracks running ones with the variance
    unbiased. Prediction and a frozen layer use the running ones.
    The first batch replaces their starting values of 0 and 1. A batch with only one value in each
    channel is blended into the running statistics, and normalised with those.
    The weights are gain, bias, running mean and running variance, each (channels,).

    Args:
        momentum: The share of each batch in the running statistics.
        epsilon: Added to the variance.
        activation: As for `Dense`.
    """

    operation = "batch_norm"

    momentum: float = 0.1
    epsilon: float = 1e-5
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("momentum", _checks.real, at_least=0, at_most=1)
        self._check("epsilon", _checks.real, above=0)


class LayerNorm(TrainableLayer):
    """Layer normalisation: Z = gain * (x - mean) / sqrt(variance + epsilon) + bias.

    It keeps the shape (..., channels). Mean and variance are taken over the last axis of each
    example, so rows never mix. The weights are gain and bias, each (channels,).

    Args:
        epsilon: Added to the variance.
        activation: As for `Dense`.
    """

    operation = "layer_norm"

    epsilon: float = 1e-5
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("epsilon", _checks.real, above=0)


class Standardize(WeightedLayer):
    """Z = (x - mean) / deviation for each feature or channel. It keeps the shape (..., channels).

    The first `fit` measures both on its training rows, unless they have been given.
    A constant feature gets the deviation 1. The weights are mean and deviation, each (channels,).
    The mean is float64 in every precision, and as the first layer this subtracts it from the data
    before rounding, so that numbers far from zero, such as times, keep their differences.
    """

    operation = "standardize"


class TargetScale(WeightedLayer):
    """Z = x * deviation + mean for each value. `scale_targets` puts one after an output."""

    operation = "target_scale"


class Rescale(Layer):
    """Z = x * scale + offset, in any shape. `Rescale(1 / 255)` suits uint8 images.

    Args:
        scale, offset: Numbers that serve all values.
    """

    operation = "rescale"

    scale: float
    offset: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("scale", _checks.real)
        self._check("offset", _checks.real)
