"""A PyTorch module as a source: the ways in which it may take its inputs, and how to run it."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.distributions import Distribution

from brisknet._base._types import Array, Shape
from brisknet._io._import.source import CHANNELS_FIRST_REMEDY, REFUSALS, Reading, UnsupportedError
from brisknet._io._import.tensors import MisfitError, Tensor, Traced
from brisknet._io._import.torch_tracer import AfterRefusalError, Tracer, tensors_in
from brisknet.layers._graph import check_shape

_READ_TOKENS = (nn.Embedding, nn.EmbeddingBag)
_KNOW_CHANNELS = (nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d, nn.BatchNorm1d, nn.BatchNorm2d)


@contextlib.contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Switch to evaluation mode for a while, and leave PyTorch's random numbers as they were."""
    modes = {part: part.training for part in module.modules()}
    validates = Distribution._validate_args
    try:
        # A policy's distribution would look at its arguments' values, though only to check them.
        Distribution.set_default_validate_args(False)
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            module.eval()
            yield
    finally:
        Distribution.set_default_validate_args(validates)
        for part, mode in modes.items():
            part.training = mode


def _outputs_by_name(result: Any) -> dict[str, torch.Tensor]:
    named = result._asdict() if hasattr(result, "_asdict") else result
    if isinstance(named, Mapping) and all(isinstance(v, torch.Tensor) for v in named.values()):
        return {str(name): tensor for name, tensor in named.items()}
    tensors = tensors_in(result)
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
        # Running statistics are often kept in float64 beside weights in float32.
        weights = [x for x in state if isinstance(x, nn.Parameter)] or state
        dtype = torch.float64 if any(x.dtype == torch.float64 for x in weights) else torch.float32
        state = [x for x in state if not nn.parameter.is_lazy(x)]
        is_elsewhere = any(x.device.type != "cpu" or x.is_inference() for x in state)
        if is_elsewhere or any(x.dtype != dtype for x in weights):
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
        tracer = Tracer(next(iter(inputs.values())).node.rows)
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
            except AfterRefusalError:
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
