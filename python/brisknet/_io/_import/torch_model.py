"""Traces a PyTorch module by running it, and translating each function that it calls."""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from brisknet._base._types import Array, Shape
from brisknet._io._import import torch_sequences  # noqa: F401 (it registers its rules)
from brisknet._io._import.source import CHANNELS_FIRST_REMEDY, REFUSALS, Reading, UnsupportedError
from brisknet._io._import.tensors import Constant, MisfitError, Node, Tensor, Traced
from brisknet._io._import.torch_rules import RULES
from brisknet.layers._graph import check_shape


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These only move elements, so PyTorch itself can apply them to the elements' numbers.
_MOVES = _names("""
    T mT channel_shuffle chunk expand expand_as flatten flip getitem index_select movedim moveaxis
    narrow permute pixel_shuffle pixel_unshuffle ravel repeat repeat_interleave reshape reshape_as
    roll select split squeeze swapaxes t tensor_split tile transpose unbind unflatten unsqueeze view
    view_as""")
_COPIES = _names("clone contiguous cpu data detach double float int long to type type_as")
# Their results do not depend on the values of their tensors.
_DESCRIPTIONS = _names("""
    device dim dtype format full_like is_complex is_contiguous is_cpu is_cuda is_floating_point
    is_nested layout len ndim ndimension nelement new_full new_ones new_tensor new_zeros numel
    ones_like repr requires_grad shape size stride zeros_like""")
_ESCAPES = _names("array bool index item numpy tolist")
_ALIASES = {"iadd": "add", "radd": "add", "imul": "mul", "rmul": "mul", "isub": "sub"}
_ALIASES |= {"idiv": "div", "itruediv": "div", "rtruediv": "rdiv"}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_READ_TOKENS = (nn.Embedding, nn.EmbeddingBag)
_KNOW_CHANNELS = (nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d, nn.BatchNorm1d, nn.BatchNorm2d)


class _AfterRefusalError(Exception):
    """A tensor is the result of something that has been listed as unsupported."""


def _after_refusal() -> Tensor:
    raise _AfterRefusalError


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


def _tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    _mapped(found.append, value)
    return found


def _name_of(function: Any) -> str:
    """Return one name for a function, its method, its operator and its in-place form."""
    owner = function.__self__ if function.__name__ == "__get__" else function  # of a property
    name: str = owner.__name__.strip("_")
    is_conversion = function.__name__ in ("__float__", "__int__")
    return "item" if is_conversion else _ALIASES.get(name, name)


class _Tracer(TorchFunctionMode):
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
            raise ValueError("its input was changed in place through a view. Work on a clone")
        result: Tensor = translation() if callable(translation) else translation
        return result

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
        if name in _COPIES:
            return operands[0]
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
        given = _tensors_in([args, kwargs])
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
        problem = operands = translation = None
        try:
            if name in _ESCAPES:
                raise ValueError("control flow or Python code that reads a tensor's values")
            if not (name in RULES or name in _MOVES or name in _COPIES):
                raise ValueError("no such operator")
            operands = _mapped(self.read, [args, kwargs])
        except _AfterRefusalError:
            pass
        except REFUSALS as error:
            problem = error
        version = given[0]._version
        result = func(*args, **kwargs)
        if result is given[0] and result._version == version:
            result = result.view_as(result)  # a dropout's result is not its input
        try:
            translation = operands and self._translate(name, func, *operands)
        except REFUSALS as error:
            problem = error
        if problem is not None:
            self.problems[f"{name}: {problem}"].append(self.places[-1])

        results = result if isinstance(result, (list, tuple)) else [result]
        if not isinstance(translation, (list, tuple)):
            translation = [translation] * len(results)
        for tensor, value in zip(results, translation, strict=True):
            if isinstance(tensor, torch.Tensor):
                self.bind(tensor, value or self._stand_in(tensor))
        if name == "setitem":
            self.bind(given[0], self._stand_in(given[0]))
        return result


@contextlib.contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Switch to evaluation mode for a while, and leave PyTorch's random numbers as they were."""
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            module.eval()
            yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def _outputs_by_name(result: Any) -> dict[str, torch.Tensor]:
    named = result._asdict() if hasattr(result, "_asdict") else result
    if isinstance(named, Mapping) and all(isinstance(v, torch.Tensor) for v in named.values()):
        return {str(name): tensor for name, tensor in named.items()}
    tensors = _tensors_in(result)
    if not tensors:
        raise ValueError(f"the module returns {type(result).__name__}, and no tensor.")
    return {"output" if len(tensors) == 1 else f"output_{i}": x for i, x in enumerate(tensors)}


class TorchModel:
    """A module as a `Source`."""

    channels_first: bool | None = True
    keeps_name = False

    def __init__(self, module: Any, input_shape: Any) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"from_torch: pass a torch.nn.Module, not {type(module).__name__}.")
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise TypeError(
                "from_torch: TorchScript cannot be traced. Pass the module that it was made from, "
                "or export it to ONNX and use from_onnx."
            )
        state = [x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point()]
        dtype = torch.float64 if any(x.dtype == torch.float64 for x in state) else torch.float32
        state = [x for x in state if not nn.parameter.is_lazy(x)]
        if any(x.dtype != dtype or x.device.type != "cpu" or x.is_inference() for x in state):
            with torch.inference_mode(False):
                module = copy.deepcopy(module).to("cpu", dtype)
        self._module, self.precision = module, str(dtype).removeprefix("torch.")
        shapes = input_shape if isinstance(input_shape, Mapping) else {"input": input_shape}
        self.readings = {
            name: self._readings(check_shape("from_torch: input_shape", shape))
            for name, shape in shapes.items()
        }
        self._require_channels_last()

    def _readings(self, shape: Shape) -> list[Reading]:
        parts = list(self._module.modules())
        if len(shape) == 3:
            orders = ["channels first", "same"]
        else:
            has_steps_first = any(getattr(part, "batch_first", True) is False for part in parts)
            orders = ["same", *["steps first"] * has_steps_first]
            orders += [*["channels first"] * (len(shape) == 2), "one channel"]
        has_tokens = len(shape) == 1 and any(isinstance(part, _READ_TOKENS) for part in parts)
        dtypes = [*["int64"] * has_tokens, self.precision]
        return [Reading(shape, order, dtype) for order in orders for dtype in dtypes]

    def _require_channels_last(self) -> None:
        """Where no module knows the number of channels, a mix-up would pass without an error."""
        if any(isinstance(part, _KNOW_CHANNELS) for part in self._module.modules()):
            return
        pools = any("Pool1d" in type(part).__name__ for part in self._module.modules())
        for (shape, *_), *_ in self.readings.values():
            if len(shape) >= (2 if pools else 3) and (shape[0] or 5) <= 4 < shape[-1]:
                raise ValueError(
                    f"input_shape {shape} looks channels-first; {CHANNELS_FIRST_REMEDY}"
                )

    @contextlib.contextmanager
    def _naming_places(self, places: list[str]) -> Iterator[None]:
        def leave(*_: Any) -> None:
            places.pop()

        with contextlib.ExitStack() as hooks:
            for path, part in self._module.named_modules(prefix="module"):
                place = f"{path} ({type(part).__name__})"
                hooks.enter_context(
                    part.register_forward_pre_hook(lambda *_, p=place: places.append(p))
                )
                hooks.enter_context(part.register_forward_hook(leave))
            yield

    def trace(self, inputs: dict[str, Traced], dtypes: Sequence[Any]) -> dict[str, Tensor]:
        tracer = _Tracer(next(iter(inputs.values())).node.rows)
        # With gradients on, a weight that is computed from others tells whether those are trained.
        with _evaluating(self._module), self._naming_places(tracer.places), torch.enable_grad():
            pairs = zip(inputs.values(), dtypes, strict=True)
            tensors = [torch.from_numpy(np.zeros(x.shape, dtype)) for x, dtype in pairs]
            for tensor, x in zip(tensors, inputs.values(), strict=True):
                tracer.bind(tensor, x)
            try:
                with tracer:
                    result = self._module(*tensors)
            except MisfitError:
                raise
            except Exception as error:  # whatever the module raises for an input of another shape
                shapes = " and ".join(str(tuple(tensor.shape)) for tensor in tensors)
                raise MisfitError(
                    f"on a batch of shape {shapes}, {tracer.places[-1]} raised: {error}"
                ) from error
        outputs = {}
        for name, tensor in _outputs_by_name(result).items():
            try:
                outputs[name] = tracer.read(tensor)
            except _AfterRefusalError:
                pass
            except REFUSALS as error:
                tracer.problems[str(error)].append(f"the output {name!r}")
        if tracer.problems:
            raise UnsupportedError(tracer.problems)
        return outputs

    def run(self, inputs: dict[str, Array]) -> list[Array]:
        with _evaluating(self._module), torch.no_grad():
            try:
                result = self._module(*map(torch.from_numpy, inputs.values()))
            except Exception as error:  # as in `trace`
                shapes = " and ".join(str(array.shape) for array in inputs.values())
                raise ValueError(
                    f"the module must take any number of rows, and any length where that is None, "
                    f"but on a batch of shape {shapes} it raised: {error}"
                ) from None
        return [tensor.detach().numpy() for tensor in _outputs_by_name(result).values()]
