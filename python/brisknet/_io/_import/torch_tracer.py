"""Translates each PyTorch function that a running module calls."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from brisknet._base._types import Array
from brisknet._io._import import torch_sequences, torch_windows  # noqa: F401 (they register rules)
from brisknet._io._import.axes import assign
from brisknet._io._import.selection import cast
from brisknet._io._import.source import REFUSALS
from brisknet._io._import.tensors import Constant, Node, Tensor, Traced
from brisknet._io._import.torch_rules import RULES


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These only move elements, so PyTorch itself can apply them to the elements' numbers.
_MOVES = _names("""
    T mT channel_shuffle chunk expand expand_as flatten flip getitem index_select movedim moveaxis
    narrow permute pixel_shuffle pixel_unshuffle ravel repeat repeat_interleave reshape reshape_as
    roll select split squeeze swapaxes t tensor_split tile transpose unbind unflatten unsqueeze view
    view_as""")
_COPIES = _names("""
    bfloat16 bool byte clone contiguous cpu data detach double float half int long to type
    type_as""")
# Their results do not depend on the values of their tensors.
_DESCRIPTIONS = _names("""
    device dim dtype empty_like format full_like is_complex is_contiguous is_cpu is_cuda
    is_floating_point is_nested layout len ndim ndimension nelement new_empty new_full new_ones
    new_tensor new_zeros numel ones_like repr requires_grad shape size stride zeros_like""")
_ESCAPES = _names("array index item numpy tolist")
_ALIASES = {"iadd": "add", "radd": "add", "imul": "mul", "rmul": "mul", "isub": "sub"}
_ALIASES |= {"idiv": "div", "itruediv": "div", "rtruediv": "rdiv", "iand": "and", "ior": "or"}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


class AfterRefusalError(Exception):
    """A tensor is the result of something that has been listed as unsupported."""


def _after_refusal() -> Tensor:
    raise AfterRefusalError


def _mapped(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """Replace each tensor in some nested arguments."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, Mapping):
        return {key: _mapped(function, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_mapped(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    _mapped(found.append, value)
    return found


def _name_of(function: Any) -> str:
    """Return one name for a function, its method, its operator and its in-place form."""
    owner = function.__self__ if function.__name__ == "__get__" else function  # of a property
    name: str = owner.__name__.strip("_")
    is_conversion = function.__name__ in ("__bool__", "__float__", "__int__")
    return "item" if is_conversion else _ALIASES.get(name, name)


def _value(translation: Any) -> Tensor:
    value: Tensor = translation() if callable(translation) else translation
    return value


def _places(tensor: torch.Tensor) -> Array:
    """Return where each element lies in the tensor's storage."""
    axes = np.indices(tensor.shape, sparse=True)
    steps = (index * stride for index, stride in zip(axes, tensor.stride(), strict=True))
    return np.asarray(sum(steps, tensor.storage_offset()))


def _overwritten(tensor: torch.Tensor, old: Any, changed: torch.Tensor, new: Any) -> Tensor:
    """Return a tensor's translation after a change to another one that shares its storage."""
    places, written = _places(tensor), _places(changed)
    sources = np.full(max(places.max(initial=0), written.max(initial=0)) + 1, -1)
    sources[written.ravel()] = np.arange(written.size)
    return assign(_value(old), sources[places], _value(new))


def _root(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def _converted(x: Tensor, old: torch.dtype, new: torch.dtype) -> Tensor:
    if new in (torch.float16, torch.bfloat16):
        raise ValueError(f"a computed value cannot be cast to {new}")
    is_kept = old in (new, torch.bool) or not (old.is_floating_point or new == torch.bool)
    return x if is_kept else cast(x, str(new).removeprefix("torch."))


class Tracer(TorchFunctionMode):
    """Keeps the translation of each tensor beside it, by its identity.

    Attributes:
        places: The modules that are running, the innermost last.
    """

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.problems: dict[str, list[str]] = defaultdict(list)
        self.places = ["the module"]
        self._rows = rows
        # Each entry holds its tensor, so that no other can take its identity.
        self._traced: dict[int, tuple[torch.Tensor, int, Any]] = {}
        self._constants: dict[int, tuple[torch.Tensor, int, Constant]] = {}
        self._wholes: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def bind(self, tensor: torch.Tensor, translation: Any) -> None:
        self._traced[id(tensor)] = tensor, tensor._version, translation

    def read(self, tensor: torch.Tensor) -> Tensor:
        if id(tensor) not in self._traced:
            return self._constant(tensor)
        _, version, translation = self._traced[id(tensor)]
        if version != tensor._version:
            raise ValueError("its input was changed in place through an alias. Work on a clone")
        x = _value(translation)
        is_boolean = tensor.dtype == torch.bool
        return replace(x, is_boolean=is_boolean) if isinstance(x, Traced) else x

    def _update_views(self, changed: torch.Tensor) -> None:
        """Pass a change in place on to the tensor's base and the other views of that."""
        root, new = _root(changed), self._traced[id(changed)][2]
        if id(root) not in self._traced:
            self.bind(root, self._constant(root))
        for tensor, _, old in list(self._traced.values()):
            if tensor is not changed and _root(tensor) is root:
                self.bind(
                    tensor,
                    functools.cache(functools.partial(_overwritten, tensor, old, changed, new)),
                )

    def _constant(self, tensor: torch.Tensor) -> Constant:
        known = self._constants.get(id(tensor))
        if known is None or known[1] != tensor._version:
            cut_from = self._wholes.get(id(tensor))
            whole = None if cut_from is None else self._constant(cut_from[1]).origin
            constant = Constant(tensor.detach().numpy().copy(), tensor.requires_grad, whole)
            known = self._constants[id(tensor)] = tensor, tensor._version, constant
        return known[2]

    def _stand_in(self, tensor: torch.Tensor) -> Any:
        """Let the trace go on after a refusal, so that it finds the others too."""
        if tensor.ndim < 2 or len(tensor) != self._rows or tensor.ndim > 4 or not tensor.numel():
            return _after_refusal
        node = Node(None, (), tuple(tensor.movedim(1, -1).shape[1:]), self._rows)
        return Traced(node, np.moveaxis(node.index(), -1, 1))

    def _translate(self, name: str, function: Any, operands: Any, options: Any) -> Any:
        if name in _MOVES:
            return self._move(name, function, operands, options)
        return RULES[name](*operands, **{_KEYWORDS.get(k, k): v for k, v in options.items()})

    @staticmethod
    def _move(name: str, function: Any, operands: Any, options: Any) -> Any:
        def plain(value: Any) -> Any:
            if isinstance(value, (list, tuple)):
                return type(value)(map(plain, value))
            if isinstance(value, Traced) and not name.endswith("_as"):
                raise ValueError("its indices must not depend on the input")
            return torch.tensor(value.array) if isinstance(value, (Traced, Constant)) else value

        x, *others = operands
        others, options = plain(others), {key: plain(value) for key, value in options.items()}
        moved = function(torch.from_numpy(np.array(x.array, order="C")), *others, **options)
        if isinstance(x, Constant):
            return _mapped(lambda part: Constant(part.numpy(), x.learns, x.origin), moved)
        return _mapped(lambda part: Traced(x.node, part.numpy()), moved)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name_of(func), kwargs or {}
        given = tensors_in([args, kwargs])
        traced = [tensor for tensor in given if id(tensor) in self._traced]
        if name in _COPIES:
            traced = [tensor for tensor in traced if tensor is given[0]]
        if not traced or name in _DESCRIPTIONS:
            result = func(*args, **kwargs)
            is_part = name in _MOVES or name in _COPIES or name == "embedding"
            if is_part and isinstance(result, torch.Tensor) and result is not given[0]:
                self._wholes[id(result)] = result, given[name == "embedding"]
            return result

        # An in-place function changes its operands, so read them first.
        problem = operands = None
        translation: Any = None
        try:
            if name in _ESCAPES:
                raise ValueError("control flow or Python code that reads a tensor's values")
            if not (name in RULES or name in _MOVES or name in _COPIES):
                raise ValueError("no such operator")
            operands = _mapped(self.read, [args, kwargs])
        except AfterRefusalError:
            pass
        except REFUSALS as error:
            problem = error
        version = given[0]._version
        result = func(*args, **kwargs)
        if result is given[0] and result._version == version:
            result = result.view_as(result)  # a dropout's result is not its input
        try:
            if operands and name in _COPIES:
                is_tensor = isinstance(result, torch.Tensor)  # `type` can return a name
                translation = is_tensor and _converted(operands[0][0], given[0].dtype, result.dtype)
            elif operands:
                translation = self._translate(name, func, *operands)
        except REFUSALS as error:
            problem = error
        if problem is not None:
            self.problems[f"{name}: {problem}"].append(self.places[-1])

        results = result if isinstance(result, (list, tuple)) else [result]
        results = given[:1] if name == "setitem" else results
        if not isinstance(translation, (list, tuple)):
            translation = [translation] * len(results)
        for tensor, value in zip(results, translation, strict=True):
            if isinstance(tensor, torch.Tensor):
                self.bind(tensor, value or self._stand_in(tensor))
        if given[0]._version != version and id(given[0]) in self._traced:
            self._update_views(given[0])
        return result
