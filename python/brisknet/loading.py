"""Models from outside. PyTorch is slow to import, so it waits for the first call."""

import importlib
from collections.abc import Sequence
from typing import Any

from brisknet._base._types import PathLike
from brisknet._engine._state import State
from brisknet._io import _files
from brisknet.network import Network

__all__ = ["from_torch", "load"]

# A kind's name in a file, and the module and class that stand for it. Only the name is stable.
_KINDS = {
    "network": ("brisknet.network", "Network"),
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

    Raises:
        ValueError: The file is truncated, altered, of another kind, or from a newer release.
    """
    return _files.load(path, _KINDS, _build)


def from_torch(sequential: Any, input_shape: int | Sequence[int], **options: Any) -> Network:
    """Return a network that predicts as a `torch.nn.Sequential` does in evaluation mode.

    Args:
        sequential: Its weights are copied. A module that brisknet lacks is refused by name.
        input_shape: As for `Network`, so channels-last: where PyTorch takes (3, 32, 32), pass
            (32, 32, 3), and predict from `np.moveaxis(X, 1, -1)`.
        options: Further arguments of `Network`. The default precision is that of the weights.
            To train a classifier that ends in logits, name its `loss`: "cross_entropy" or
            "binary_cross_entropy". `predict` still returns the logits.
    """
    from brisknet._io import _torch

    layers, defaults = _torch.convert(sequential, input_shape)
    if options.get("loss") is None:
        options.pop("loss", None)
    return Network(layers, input_shape, **(defaults | options))
