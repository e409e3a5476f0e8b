"""The extension module. It is built once per instruction set, as `_core_<isa>`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Rows: TypeAlias = NDArray[np.int64]
_Pair: TypeAlias = tuple[int, int]
_Padding: TypeAlias = tuple[int, int, int, int]  # top, left, bottom, right

isa: str
bfloat16: bool  # whether this build, on this CPU, has the products
lanes: int  # float32 values in a vector register
compiler: str
eigen: str
activations: list[str]
losses: list[str]
optimizers: list[str]
initializers: list[str]

def set_num_threads(count: int) -> None:
    """Limit the threads of later calls; 0 restores the default."""

def get_num_threads() -> int: ...

class DivergenceError(ArithmeticError):
    """An epoch met a non-finite loss or weight, and was undone."""

class NonFiniteError(ValueError):
    """An input is NaN or infinite in the compute type. `args` is (row, flattened column)."""

class Operation:
    """What a layer computes before its activation."""

    @staticmethod
    def dense(units: int) -> Operation: ...
    @staticmethod
    def convolution(filters: int, size: _Pair, stride: _Pair, padding: _Padding) -> Operation: ...
    @staticmethod
    def max_pool(size: _Pair, stride: _Pair, padding: _Padding) -> Operation: ...
    @staticmethod
    def average_pool(size: _Pair, stride: _Pair, padding: _Padding) -> Operation: ...
    @staticmethod
    def flatten() -> Operation: ...
    @staticmethod
    def rescale(scale: float, offset: float) -> Operation: ...
    @staticmethod
    def standardize() -> Operation: ...
    @staticmethod
    def batch_norm(momentum: float, epsilon: float) -> Operation: ...
    @staticmethod
    def layer_norm(epsilon: float) -> Operation: ...
    @staticmethod
    def dropout(rate: float) -> Operation: ...
    @staticmethod
    def random_flip(horizontal: bool, vertical: bool) -> Operation: ...
    @staticmethod
    def random_shift(height: int, width: int) -> Operation: ...
    @staticmethod
    def category_embedding(levels: Sequence[int], size: int) -> Operation: ...
    @staticmethod
    def piecewise_embedding(start: int, columns: int, terms: int, size: int) -> Operation: ...
    @staticmethod
    def periodic_embedding(
        start: int, columns: int, terms: int, size: int, frequency_scale: float
    ) -> Operation: ...
    @staticmethod
    def scale() -> Operation: ...
    @staticmethod
    def blend(function: str) -> Operation: ...
    @staticmethod
    def identity() -> Operation: ...

class Layer:
    def __init__(
        self,
        operation: Operation,
        activation: str = "linear",
        slope: float = 0.01,
        initializer: str = "auto",
        trainable: bool = True,
        rate_factor: float = 1.0,
        bias_rate_factor: float = 1.0,
        decay_factor: float = 1.0,
    ) -> None: ...

class Csr:
    """A view of a SciPy CSR matrix's contiguous arrays. The constructor checks the indices."""

    def __init__(self, data: _Array, indices: _Array, indptr: _Array, columns: int) -> None: ...

class Dataset:
    """A view of training data; nothing is copied.

    `inputs` holds one example a row, of up to three axes, with any strides, real dtype and byte
    order. 1-D `targets` are class indices; 2-D `targets` hold one value per output.
    """

    def __init__(
        self,
        inputs: _Array | Csr,
        targets: _Array,
        weights: NDArray[np.float64] | None = None,
    ) -> None: ...

class Network:
    """Shapes are (height, width, channels), with 1 for an axis that the data lacks.

    Any call raises RuntimeError while another thread is training the same network.
    """

    steps: int  # taken so far; with the seed it decides dropout and augmentation
    epochs: int  # finished so far; with the seed it decides the shuffle
    optimizer_steps: int  # since the optimizer's state was last cleared
    max_threads: int  # 0 leaves it to `set_num_threads`

    def __init__(
        self, input_shape: tuple[int, int, int], layers: Sequence[Layer], precision: str, seed: int
    ) -> None: ...
    def tensors(
        self, store: Literal["weights", "gradients", "first_moment", "second_moment"]
    ) -> list[_Array]:
        """Return live, writable, strided views: 2-D for weights and 1-D for the rest.

        dense: W, b. convolution: W as (height * width * in, out), b. batch_norm: gain, bias,
        running mean, running variance. layer_norm: gain, bias. standardize: mean, deviation.
        """

    def weights_changed(self) -> None:
        """Drop what convolutions and batch norm derive from the weights; dense layers keep none."""

    def set_objective(
        self,
        loss: str,
        parameters: Sequence[float] = (),
        l2: float = 0.0,
        scale: float = 1.0,
        per_weight: bool = False,
        custom: Callable[[_Array, _Rows], tuple[float, _Array]] | None = None,
    ) -> None:
        """Choose what training minimises: scale * sum(weight * loss) / rows + l2 / 2 * sum(W**2).

        `parameters` holds Huber's delta, the quantile or the label smoothing, once or per output.
        With `per_weight` both terms are divided by the batch's total weight, and neither by rows.
        `custom`, with the loss "custom", maps a batch's outputs and their rows in the data set to
        the whole first term and its gradient.
        """

    def set_optimizer(
        self,
        rule: str,
        momentum: float = 0.0,
        decay: float = 0.999,
        epsilon: float = 1e-8,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        decay_biases: bool = True,
        clip_norm: float = 0.0,
        clip_value: float = 0.0,
        rate_in_momentum: bool = False,
        uncorrected_epsilon: bool = False,
    ) -> None:
        """Choose "sgd", "adam" or "rmsprop", keeping the state.

        `momentum` is Adam's beta1 and `decay` its beta2 or RMSprop's alpha. `weight_decay` is
        decoupled, as in AdamW. The last two options select scikit-learn's formulas.
        """

    def reset_optimizer(self) -> None: ...
    def check_finite(self, values: _Array | Csr) -> None:
        """Raise NonFiniteError if a 2-D array holds a value that is not finite once converted."""

    def train_epoch(
        self,
        data: Dataset,
        batch_size: int,
        rates: float | NDArray[np.float64],
        shuffle: bool = True,
        rows: _Rows | None = None,
        seconds: float = ...,
    ) -> tuple[float, float, int]:
        """Train once over `rows` (default: all), at one rate or one per step.

        Return the mean loss and mean penalty, weighted by batch size, and the number of rows
        trained on, which falls short only when `seconds` ran out. The values in `data` are not
        checked. Ctrl-C or an exception from a custom loss keeps the steps taken.
        """

    def compute_gradients(
        self, data: Dataset, rows: _Rows | None = None, training: bool = True
    ) -> tuple[float, float]:
        """Fill the "gradients" store from one batch, change nothing else; return loss, penalty."""

    def trace(
        self, data: Dataset, training: bool = True
    ) -> tuple[float, float, list[_Array], list[_Array], list[_Array], _Array]:
        """As `compute_gradients`, then also each layer's z, a, delta and the input gradient."""

    def evaluate(self, data: Dataset, rows: _Rows | None = None) -> tuple[float, _Array]:
        """Return the loss without the penalty (0 for a custom loss), and the outputs."""

    def penalty(self) -> float:
        """Return l2 / 2 * sum(W**2)."""

    def predict(self, inputs: _Array | Csr, layer: int = -1, activated: bool = True) -> _Array:
        """Return a layer's a, or its z, as (rows, values). Raises NonFiniteError."""

    def try_predict(self, inputs: object, example_shape: tuple[int, ...]) -> _Array | None:
        """As `predict`, but None unless `inputs` is a non-empty ndarray (no subclass) of shape
        (rows, *example_shape) that can be read in place."""
