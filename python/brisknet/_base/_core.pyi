"""The extension module. It is built once per instruction set, as `_core_<isa>`.

cpp/include/brisknet documents what these do; here is how they look from Python.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")
_Array: TypeAlias = NDArray[Any]
_Rows: TypeAlias = NDArray[np.int64] | None  # None for all
_Shape: TypeAlias = tuple[int | None, ...]
# A value for all rows. With a free length: their steps end to end, and where each row's start.
_Result: TypeAlias = Any
_Taps: TypeAlias = Sequence[tuple[int, bool]]  # values, and whether each is activated
_Counters: TypeAlias = Sequence[int]  # steps, epochs, optimizer_steps, epoch_steps
_Attributes: TypeAlias = Mapping[str, int | float | str | Sequence[int]]
# Contiguous float32 or float64 arrays, one for each parameter. None keeps one as it is.
_Weights: TypeAlias = tuple[_Array | None, ...]
# Targets, whether they are class indices, and float64 weights of the rows or any of their terms.
# Or, for the loss "custom", a function from a batch's outputs and rows to the loss and gradient.
_Target: TypeAlias = (
    tuple[_Array | View, bool, _Array | View | None]
    | Callable[[_Array, NDArray[np.int64]], tuple[float, _Array]]
)

isa: str
bfloat16: bool  # whether this build, on this CPU, has the products
lanes: int  # float32 values in a vector register
compiler: str
eigen: str
operations: list[str]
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
    """A value is NaN or infinite in the compute type. `args` is (input, row, flattened column)."""

class TokenError(ValueError):
    """A value that an embedding reads is not one of its tokens."""

class BusyError(RuntimeError):
    """Another call is changing the network."""

class ShapeError(ValueError):
    """The message continues "<layer> got <shapes>, but ..."."""

def infer(
    operation: str, attributes: _Attributes, inputs: Sequence[_Shape]
) -> tuple[_Shape, list[tuple[str, _Shape, bool, bool]], dict[str, Any]]:
    """Return the fields of `layers._base.Signature`."""

class Layer:
    def __init__(
        self,
        operation: str,
        attributes: _Attributes,
        activation: str = "linear",
        slope: float = 0.01,
        initializer: str = "auto",
        trainable: bool = True,
        rate_factor: float = 1.0,
        bias_rate_factor: float = 1.0,
        decay_factor: float = 1.0,
        label: str = "",
    ) -> None: ...

class Objective:
    """Each loss is its name, its parameters, its weight and the value that it reads."""

    def __init__(
        self,
        losses: Sequence[tuple[str, Sequence[float], float, int]],
        l2: float = 0.0,
        per_weight: bool = False,
    ) -> None: ...

class Optimizer:
    def __init__(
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
        ema_decay: float | None = None,
    ) -> None: ...

class View:
    """Data that is no plain array. Its makers check the indices."""

def csr(data: _Array, indices: _Array, indptr: _Array, columns: int) -> View:
    """View a SciPy CSR matrix's contiguous arrays."""

def sequences(steps: _Array, starts: NDArray[np.int64] | None) -> View:
    """View the fields of `_data._sequences.Sequences`."""

class Dataset:
    """A view of training data; nothing is copied.

    An input holds one example a row, of up to three axes, with any strides, real dtype and byte
    order.
    """

    def __init__(self, inputs: tuple[_Array | View, ...], targets: tuple[_Target, ...]) -> None: ...

class Network:
    """Each call is a layer's index and its input values. Arrays come in their public shapes."""

    max_threads: int  # 0 leaves it to `set_num_threads`
    parts_used: int  # under a forced division, how many parts the last call divided its work into

    def __init__(
        self,
        inputs: Sequence[_Shape],
        layers: Sequence[Layer],
        calls: Sequence[tuple[int, Sequence[int]]],
        outputs: Sequence[int],
        precision: str,
        seed: int,
    ) -> None: ...
    def force_division(self, division: Literal["automatic", "rows", "columns"]) -> None:
        """For tests: divide all work this way among `max_threads`, whether or not it pays."""

    def counters(self) -> _Counters: ...
    def parameter(self, index: int) -> _Array: ...
    def state(
        self, with_moments: bool
    ) -> tuple[list[_Array], list[_Array], list[_Array], _Counters, list[_Array]]:
        """Return the weights, the two moments, the counters and any unaveraged weights."""

    def set_state(
        self,
        weights: _Weights,
        first: _Weights,
        second: _Weights,
        counters: _Counters,
        unaveraged: _Weights,
        /,
    ) -> None: ...
    def set_weights(self, weights: _Weights, /) -> None: ...
    def reserve(self, function: Callable[[], _T], /) -> _T: ...
    def check_finite(self, values: _Array | View, /) -> None: ...
    def predict(self, inputs: tuple[_Array | View, ...], taps: _Taps, /) -> list[_Result]: ...
    def step_starts(self, inputs: tuple[_Array | View, ...], value: int, /) -> _Array:
        """Check the rows' lengths, and return where their steps start in a value."""

    def predict_with_dropout(
        self, inputs: tuple[_Array | View, ...], outputs: _Taps, seed: int, /
    ) -> list[_Result]: ...
    def input_gradients(self, data: Dataset, values: Sequence[int], /) -> list[_Result]: ...
    def jacobians(self, inputs: tuple[_Array | View, ...], value: int, /) -> list[_Result]:
        """Return one for each input, as if each row came once for each number in the value."""

    def blend_weights(self, other: Network, share: float, /) -> None: ...
    def state_size(self) -> int: ...
    def stream(self, inputs: tuple[_Array, ...], state: _Array, /) -> list[_Array]:
        """Take one step, of (rows, 1, channels), and update the state of (rows, `state_size`)."""

    def try_predict(self, rows: object, example_shape: _Shape, /) -> _Array | None:
        """Return the only output, or None unless `rows` is a non-empty ndarray (no subclass) of
        shape (rows, *example_shape) that can be read in place."""

    def try_predict_graph(self, rows: object, shapes: dict[str, _Shape], /) -> list[_Array] | None:
        """As `try_predict`, for one array or a dict of them, where no length is free."""

    def evaluate(
        self, data: Dataset, objective: Objective, rows: _Rows, taps: _Taps, /
    ) -> tuple[list[float], list[_Result]]:
        """Return each loss (0 for a custom one) and then the penalty, and the tapped values."""

    def train_epoch(
        self,
        data: Dataset,
        objective: Objective,
        optimizer: Optimizer,
        batch_size: int,
        rates: float | NDArray[np.float64],
        shuffle: bool,
        rows: _Rows,
        seconds: float,
        resume: bool,
        /,
    ) -> tuple[float, float, int]:
        """Return the mean loss, the mean penalty and the number of rows trained on."""

    def gradients(
        self, data: Dataset, objective: Objective, rows: _Rows, training: bool, /
    ) -> tuple[float, list[_Array]]:
        """Return the loss with its penalty, and each parameter's gradient."""

    def trace(
        self, data: Dataset, objective: Objective, training: bool, /
    ) -> tuple[float, list[_Array], list[_Result], list[_Result], list[_Result], list[_Result]]:
        """As `gradients`, then each call's z, a and delta, and each input's gradient."""
