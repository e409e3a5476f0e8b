"""Models from outside. PyTorch and ONNX are slow to import, so each waits for the first call."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from brisknet._base._types import PathLike
from brisknet._engine._state import State
from brisknet._io import _files
from brisknet.network import Network

if TYPE_CHECKING:
    from brisknet._io._import.source import Source, Translation

__all__ = ["from_onnx", "from_torch", "load"]

_Extents: TypeAlias = int | Sequence[int | None]

# A kind's name in a file, and the module and class that stand for it. Only the name is stable.
_KINDS = {
    "network": ("brisknet.network", "Network"),
    "quantized_network": ("brisknet.quantized", "QuantizedNetwork"),
    "tabular_classifier": ("brisknet.tabular", "TabularClassifier"),
    "tabular_regressor": ("brisknet.tabular", "TabularRegressor"),
}


def _build(kind: str, contents: _files.Contents[State]) -> Any:
    networks = list(map(Network._from_state, contents.networks))
    module, name = _KINDS[kind]
    model_class = getattr(importlib.import_module(module), name)
    return model_class._from_contents(_files.Contents(networks, *contents[1:]))


def load(path: PathLike) -> Any:
    """Return the `Network` or estimator that its `save` method wrote. No code in the file is run.

    Args:
        path: The file to read.

    Raises:
        ValueError: The file is truncated, altered, of another kind, or from a newer release.
    """
    return _files.load(path, _KINDS, _build)


def _network(translation: "Translation", options: dict[str, Any]) -> Network:
    options = {"precision": translation.source.precision} | options
    loss, defaults = options.pop("loss", None), translation.default_losses()
    if len(translation.outputs) == 1:
        (output,) = translation.outputs.values()
        options["loss"] = next(iter(defaults.values()), None) if loss is None else loss
        if layers := translation.layers_for_implied_channel():
            return Network(layers, translation.inputs[0].shape, **options)
        return Network.from_graph(translation.inputs, output, **options)
    if loss is None or isinstance(loss, Mapping):
        loss = defaults | dict(loss or {})
    return Network.from_graph(translation.inputs, translation.outputs, loss, **options)


def _imported(what: str, read: Callable[[], "Source"], options: dict[str, Any]) -> Network:
    from brisknet._io._import.source import translate

    try:
        translation = translate(read())
        translation.check(_network(translation, {}).predict)
    except ValueError as error:
        raise ValueError(f"{what}: {error}") from None
    except MemoryError:
        raise ValueError(f"{what}: the model is too large for the memory that is free.") from None
    return _network(translation, options)


def from_torch(
    sequential: Any, input_shape: _Extents | Mapping[str, _Extents], **options: Any
) -> Network:
    """Return a network that predicts as a PyTorch module does in evaluation mode.

    The module is run to trace it, and again to check the result on a random input.

    Args:
        sequential: Any `torch.nn.Module`. Its weights are copied.
        input_shape: As for `Network`, so channels-last: where PyTorch takes (3, 32, 32), pass
            (32, 32, 3), and predict from `np.moveaxis(X, 1, -1)`. For several inputs, a dict of
            shapes by name, in the order in which `forward` takes them.
        options: Further arguments of `Network`. The default precision is that of the weights.
            To train a classifier that ends in logits, name its `loss`: "cross_entropy" or
            "binary_cross_entropy". `predict` still returns the logits.

    Raises:
        ValueError: It lists every operator, option and control flow that brisknet lacks.
    """
    from brisknet._io._import.torch_model import TorchModel

    return _imported("from_torch", lambda: TorchModel(sequential, input_shape), options)


def from_onnx(
    path: PathLike, input_shape: _Extents | Mapping[str, _Extents] | None = None, **options: Any
) -> Network:
    """Return a network that predicts as an ONNX model does, for any number of rows.

    Inputs and outputs keep their names. Images and signals go in and come out with the channels
    last. The result is checked against ONNX Runtime on a random input.

    Args:
        path: The model's file. External data must lie in its folder.
        input_shape: Only for a file that leaves sizes open: as for `Network`, or a dict by name.
        options: Further arguments of `Network`, as for `from_torch`.

    Raises:
        ValueError: The file is damaged or too large, or it has operators that brisknet lacks, all
            of which are listed.
    """
    from brisknet._io._import.onnx_model import OnnxModel

    return _imported(f"from_onnx: {path}", lambda: OnnxModel(path, input_shape), options)
