"""Layers that vary the examples in training, by draws from the seed. Otherwise they do nothing."""

from brisknet._base import _checks
from brisknet.layers._base import Layer
from brisknet.layers._images import SpatialLayer
from brisknet.layers._window import Pair, pair

__all__ = ["ChannelDropout", "Mixup", "RandomAffine", "RandomErase", "RandomFlip", "RandomShift"]


class RandomFlip(SpatialLayer):
    """In training, mirrors each image with probability 1/2 in each chosen direction.

    The targets stay as they are, so training refuses an output with a target at each pixel. The
    same holds for `RandomShift` and `RandomAffine`.

    Args:
        horizontal: Whether to swap left and right, in (height, width, channels).
        vertical: Whether to swap top and bottom.
    """

    operation = "random_flip"
    moves_values = True

    horizontal: bool = True
    vertical: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("horizontal", _checks.flag)
        self._check("vertical", _checks.flag)

    @property
    def is_random(self) -> bool:
        return self.horizontal or self.vertical


class RandomShift(Layer):
    """In training, moves each image by a whole number of pixels and shifts zeros in.

    A signal of (length, channels) is moved in time.

    Args:
        pixels: The largest shift either way: an integer, or for images (vertical, horizontal).
    """

    operation = "random_shift"
    moves_values = True

    pixels: int | Pair

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("pixels", pair, 0)

    @property
    def is_random(self) -> bool:
        return self.pixels != (0, 0)


class RandomAffine(SpatialLayer):
    """In training, rotates, scales and shifts each image about its centre, in one resampling.

    Z(p) = A_prev(R(angle) @ p / zoom + shift) for each place p, counted from the centre. Values
    between pixels are bilinear, and those outside the image are zero. The shape
    (height, width, channels) stays as it is. Each image gets its own uniform draws.

    Args:
        degrees: The largest angle either way.
        scale: The zoom lies between 1 - scale and 1 + scale.
        pixels: The largest shift either way on each axis, which need not be a whole number.
    """

    operation = "random_affine"
    moves_values = True

    degrees: float = 0.0
    scale: float = 0.0
    pixels: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("degrees", _checks.real, at_least=0, at_most=180)
        self._check("scale", _checks.real, at_least=0, below=1)
        self._check("pixels", _checks.real, at_least=0)

    @property
    def is_random(self) -> bool:
        return any((self.degrees, self.scale, self.pixels))


class RandomErase(SpatialLayer):
    """In training, sets a random rectangle of an image to zero (Zhong et al. 2020).

    The rectangle is sqrt(area * aspect) high and sqrt(area / aspect) wide, or as much of that as
    the image has, and lies anywhere within it. The shape (height, width, channels) stays as it is.
    After `Standardize`, zero is the mean colour.

    Args:
        probability: That an image gets a rectangle.
        min_area, max_area: Its share of the image is uniform between these.
        max_aspect: Its height over its width is log-uniform between 1 / max_aspect and this.
    """

    operation = "random_erase"
    moves_values = True

    probability: float = 0.5
    min_area: float = 0.02
    max_area: float = 0.33
    max_aspect: float = 3.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("probability", _checks.real, at_least=0, at_most=1)
        self._check("min_area", _checks.real, at_least=0, at_most=1)
        self._check("max_area", _checks.real, at_least=0, at_most=1)
        if self.max_area < self.min_area:
            raise ValueError(
                f"RandomErase: max_area {self.max_area:g} is below min_area {self.min_area:g}. "
                "Give both, with min_area the smaller."
            )
        self._check("max_aspect", _checks.real, at_least=1)

    @property
    def is_random(self) -> bool:
        return self.probability > 0


class Mixup(Layer):
    """In training, blends the rows of a batch in pairs, and their targets too (Zhang et al. 2018).

    Z[i] = s * A_prev[i] + (1 - s) * A_prev[j], where j is as far from the batch's end as i is from
    its start. Row i's loss is s times that against its own target plus 1 - s times that against
    row j's, each with that target's sample weight. So the training loss stays above the validation
    loss. A row whose sample weights are all 0 is not blended, and nor is its partner. Any shape
    stays as it is. A network can have one `Mixup`, and no loss written in Python after it.

    Args:
        alpha: Each batch draws x from Beta(alpha, alpha), and takes s = max(x, 1 - x). At 0 nothing
            is blended, and at 1 every share is as likely as any other.
    """

    operation = "mixup"

    alpha: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("alpha", _checks.real, at_least=0)

    @property
    def is_random(self) -> bool:
        return self.alpha > 0


class ChannelDropout(Layer):
    """In training, zeroes whole channels of each example: Z[..., c] = A_prev[..., c] * m[c].

    m[c] is 0 with probability `rate`, and otherwise 1 / (1 - rate). Neighbouring pixels are much
    alike, so `Dropout` hides little from a convolution. Any shape (..., channels) stays as it is.

    Args:
        rate: The share of the channels to drop.
    """

    operation = "channel_dropout"

    rate: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("rate", _checks.real, at_least=0, below=1)

    @property
    def is_random(self) -> bool:
        return self.rate > 0
