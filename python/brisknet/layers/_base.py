"""Layers, and the values that they are called on to make a graph."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import field, fields
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from brisknet._base import _checks, _native
from brisknet._base._types import Shape


class LeakyReLU(_checks.Settings):
    """The activation g(z) = z for z > 0, and slope * z elsewhere.

    Args:
        slope: The slope below zero.
    """

    slope: float = 0.01

    def __post_init__(self) -> None:
        self._check("slope", _checks.real, at_least=0)


ActivationLike: TypeAlias = str | LeakyReLU | None

# The metadata of a keyword-only field that is an attribute of its layer's operation too.
ATTRIBUTE = {"attribute": True}


def check_activation(what: str, value: Any) -> ActivationLike:
    if value is None or isinstance(value, LeakyReLU):
        return value
    return _checks.choice(what, value, _native.core.activations)


def check_name(what: str, value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    raise TypeError(f"{what} must be a string that is not empty, not {value!r}.")


class Signature(NamedTuple):
    """What the engine makes of a layer on inputs of certain shapes.

    Attributes:
        arrays: Each array's name and shape, whether it is a statistic, and whether it is float64
            in every precision.
        attributes: The layer's settings, with windows and padding as lists of numbers.
    """

    output: Shape
    arrays: list[tuple[str, Shape, bool, bool]]
    attributes: dict[str, Any]


class LayerLike(Protocol):
    """A layer, or a network that stands for one."""

    def _as_layer(self) -> "Layer": ...


def _flattened(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    return [item for part in value for item in (part if isinstance(part, tuple) else [part])]


class Layer(_checks.Settings):
    """The base of all layers. Shapes are those of one example, without the axis of rows.

    A layer only describes a computation; the weights belong to the `Network` that is built from it.
    Calling it on a `Value` gives a value, for `Network.from_graph`.

    Args:
        name: By which `freeze`, `features` and `get_weights` find the layer.
    """

    # The name of the engine's operation, whose attributes are the layer's positional arguments.
    # Model files use it too, so it never changes.
    operation: ClassVar[str]
    # How many axes come before the channels in the layer's input; None where any number may.
    spatial_axes: ClassVar[int | None] = None
    # Whether it moves values between positions, and so would spoil a signal taken for an image.
    moves_values: ClassVar[bool] = False

    # The arrays that hold whole numbers from -127 to 127, which a file stores as bytes.
    int8_arrays: ClassVar[tuple[str, ...]] = ()

    _by_operation: ClassVar[dict[str, type["Layer"]]] = {}
    _attribute_names: ClassVar[tuple[str, ...]] = ()

    name: str | None = field(default=None, kw_only=True)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "operation" in vars(cls) and Layer._by_operation.setdefault(cls.operation, cls) is cls:
            cls._attribute_names = tuple(
                item.name
                for item in fields(cls)
                if item.name != "activation" and (item.kw_only is not True or item.metadata)
            )

    def __post_init__(self) -> None:
        self._check("name", check_name)
        if "activation" in vars(self):
            self._check("activation", check_activation)

    @property
    def activation_name(self) -> str:
        activation: ActivationLike = getattr(self, "activation", None)
        return "leaky_relu" if isinstance(activation, LeakyReLU) else activation or "linear"

    @property
    def is_random(self) -> bool:
        """Whether the layer draws random numbers in training."""
        return False

    def __call__(self, *inputs: Any) -> Any:
        """Return the value that this layer makes of others. All its calls share its weights."""
        return call(self, inputs)

    def _as_layer(self) -> "Layer":
        return self

    def _label(self, place: object = None) -> str:
        """Name the layer in a message, as in "layer 2 (Dense)"."""
        known_as = place if self.name is None else repr(self.name)
        kind = type(self).__name__
        return kind if known_as is None else f"layer {known_as} ({kind})"

    def _attributes(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self._attribute_names}
        return {name: _flattened(value) for name, value in values.items() if value is not None}

    def _options(self) -> dict[str, Any]:
        activation = getattr(self, "activation", None)
        return {"slope": activation.slope} if isinstance(activation, LeakyReLU) else {}

    def _build(self, label: str) -> "_native.core.Layer":
        attributes, options = self._attributes(), self._options()
        return _native.core.Layer(
            self.operation, attributes, self.activation_name, label=label, **options
        )

    def _signature(self, label: str, shapes: Sequence[Shape]) -> Signature:
        try:
            return Signature(*_native.core.infer(self.operation, self._attributes(), shapes))
        except _native.core.ShapeError as error:
            got = "an input of shape" if len(shapes) == 1 else "inputs of the shapes"
            listed = " and ".join(map(str, shapes))
            raise ValueError(f"{label} got {got} {listed}, but {error}") from None
        except ValueError as error:
            raise ValueError(f"{label}: {error}.") from None

    def _output_shapes(self, label: str, shapes: Sequence[Shape]) -> list[Shape]:
        return [self._signature(label, shapes).output]

    def _ports(self) -> tuple[Sequence[str], Sequence[str] | None]:
        """Return the names of the inputs, and of the outputs if the layer gives a dict of them."""
        return (), None


class Application(NamedTuple):
    """One call of a layer on values. `time` orders all calls as they were made."""

    owner: LayerLike
    inputs: tuple["Value", ...]
    output_count: int
    time: int


_CLOCK = itertools.count()


class Value:
    """A stand-in for the rows that flow through one place of a graph.

    Values have `+`, `-` and `*`, with each other (broadcast as in NumPy) or with a number, and
    `/` by a number. `value[..., a:b]` takes channels.

    Attributes:
        shape: One example's shape, without the rows.
    """

    __array_ufunc__ = None  # so that NumPy leaves `np.float32(2) * value` to `__rmul__`

    def __init__(self, shape: Shape, source: Application | None, index: int = 0) -> None:
        self.shape = shape
        self._source, self._index = source, index
        self._implies_channel = False  # an input that some layer has read with one axis more

    def __repr__(self) -> str:
        return f"Value(shape={self.shape})"

    def _apply(self, operation: str, *others: "Value", **arguments: Any) -> "Value":
        result: Value = Layer._by_operation[operation](**arguments)(self, *others)
        return result

    def _rescale(self, scale: Any, offset: Any) -> "Value":
        for number in (scale, offset):
            if not isinstance(number, numbers.Real):
                raise TypeError(
                    f"A value can be combined with a value or a number, not {number!r:.80}. For a "
                    "constant in each channel, use a frozen layer with weights=, such as Scale."
                )
        return self._apply("rescale", scale=float(scale), offset=float(offset))

    def __add__(self, other: "Value | float") -> "Value":
        return self._combine("add", other) if isinstance(other, Value) else self._rescale(1, other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._combine("subtract", other) if isinstance(other, Value) else self + -other

    def __mul__(self, other: "Value | float") -> "Value":
        if isinstance(other, Value):
            return self._combine("multiply", other)
        return self._rescale(other, 0)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Value":
        return self._rescale(-1, other)

    def __neg__(self) -> "Value":
        return self * -1

    def __truediv__(self, other: float) -> "Value":
        if isinstance(other, Value):
            raise TypeError("A value can be divided only by a number.")
        return self * (1 / other)

    def __getitem__(self, key: Any) -> "Value":
        *leading, last = key if isinstance(key, tuple) and key else (key,)
        whole_axes = [slice(None)] * len(self.shape)
        is_range = isinstance(last, slice) and last.step in (None, 1)
        if not (is_range and leading in ([Ellipsis], whole_axes)):
            raise TypeError(
                "A value can be indexed only by a range of its channels, as in value[..., 2:5]. "
                "For channel 2 alone, use value[..., 2:3]."
            )
        start, stop, _ = last.indices(self.shape[-1] or 1)
        return self._apply("channel_slice", start=start, stop=stop)

    def _lacks_channel_axis(self, layer: Layer) -> bool:
        """Whether that layer reads this as a grey image or a plain signal. The input notes it."""
        if len(self.shape) != layer.spatial_axes or None in self.shape:
            return False
        origin, layers = self._origin()
        if origin is None:
            return False
        if moving := [each for each in (layer, *layers) if each.moves_values]:
            raise ValueError(
                f"{moving[0]._label()} cannot tell the channels of an input of shape {self.shape} "
                f"from its positions. Name the channel: Input({(*self.shape, 1)})."
            )
        origin._implies_channel = True
        return True

    def _origin(self) -> tuple["Value | None", list[Layer]]:
        """Return the input, if this comes from one by layers that take any axes, and those."""
        value, layers = self, []
        while (source := value._source) is not None:
            owner = source.owner
            if (
                len(source.inputs) > 1
                or not isinstance(owner, Layer)
                or owner.spatial_axes is not None
            ):
                return None, []
            value = source.inputs[0]
            layers.append(owner)
        return value, layers

    def _combine(self, operation: str, other: "Value") -> "Value":
        fewer, more = sorted((self, other), key=lambda value: len(value.shape))
        origin = fewer._origin()[0] if len(fewer.shape) + 1 == len(more.shape) else None
        if origin is not None and origin._implies_channel and origin.shape == fewer.shape:
            raise ValueError(
                f"{operation.capitalize()} got the shapes {self.shape} and {other.shape}, and "
                f"would broadcast the positions of {origin!r} over the channels. Name its channel: "
                f"Input({(*origin.shape, 1)})."
            )
        return self._apply(operation, other)


def call(owner: LayerLike, arguments: Sequence[Any]) -> Any:
    """Call a layer on values, which come one by one, in a list or in a dict by name."""
    layer = owner._as_layer()
    input_names, output_names = layer._ports()
    if len(arguments) == 1 and isinstance(arguments[0], Mapping):
        arguments = _checks.by_name(f"{layer._label()}: the dict", arguments[0], input_names)
    elif len(arguments) == 1 and isinstance(arguments[0], (list, tuple)):
        arguments = arguments[0]
    inputs = []
    for value in arguments:
        if not isinstance(value, Value):
            raise TypeError(
                f"{layer._label()} was called on {type(value).__name__}, but takes a value that "
                "comes from Input(shape). To run data through a network, use its predict method."
            )
        is_grey = value._lacks_channel_axis(layer)
        inputs.append(value._apply("reshape", shape=(*value.shape, 1)) if is_grey else value)
    shapes = layer._output_shapes(layer._label(), [value.shape for value in inputs])
    source = Application(owner, tuple(inputs), len(shapes), next(_CLOCK))
    outputs = [Value(shape, source, index) for index, shape in enumerate(shapes)]
    return outputs[0] if output_names is None else dict(zip(output_names, outputs, strict=True))
