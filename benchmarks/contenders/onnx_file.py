"""The ONNX file that ONNX Runtime and OpenVINO both run. It owes nothing to brisknet's exporter.

Images are handed over channels first and the dense weights are reordered to match, so the graph
holds no transposition.
"""

import hashlib
import logging
import math
import warnings
from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .. import nets
from ..nets import UnsupportedError
from .base import Array, Model, scores


class OnnxModel(Model):
    """The first process to need a job's file writes it, and the others find it there."""

    has_kinds = has_int8 = True

    @abstractmethod
    def load(self, path: Path) -> None:
        """Make ready to run the file on `feed`, or raise UnsupportedError."""

    def build(self) -> None:
        if self.job.task == "fit":
            raise UnsupportedError
        is_signal_of_kind = isinstance(self.net, nets.Kind) and self.X.ndim < 4
        x = self.X if is_signal_of_kind else np.moveaxis(self.X, -1, 1)
        self.feed = {"x": np.ascontiguousarray(x)}
        if self.columns is not None:
            self.feed = {"x": self.X[:, None, :], "columns": self.columns}

        path = self.folder / f"{hashlib.sha256(repr(self.job).encode()).hexdigest()}.onnx"
        if not path.exists():
            if isinstance(self.net, nets.Kind):
                self._export(self.net, path)
            else:
                path.write_bytes(self._assemble())
            if self.job.int8:
                self._quantize(path)
        self.load(path)

    def fit(self, epochs: int) -> None:
        raise UnsupportedError

    def evaluate(self) -> dict[str, float]:
        return scores(np, self.net.loss, self.predict(), self.y)

    def _export(self, net: nets.Kind, path: Path) -> None:
        """Let PyTorch write the graph, with its weights as constants and its shapes fixed."""
        import torch

        forward, parameters = net.in_torch(self.first_weights(net))
        for parameter in parameters:
            parameter.requires_grad_(False)
        activation = net.output_activation if self.job.task == "predict" else "linear"

        class Module(torch.nn.Module):
            def forward(self, x: torch.Tensor) -> Any:
                # An image kind undoes this permutation, and the exporter drops both.
                z = forward(x.permute(0, 2, 3, 1) if x.ndim == 4 else x, False)
                if activation == "linear":
                    return z
                return z.softmax(-1) if activation == "softmax" else getattr(z, activation)()

        with warnings.catch_warnings(action="ignore"):
            example = (torch.from_numpy(self.feed["x"]),)
            torch.onnx.export(Module(), example, path, input_names=["x"], dynamo=False)

    def _quantize(self, path: Path) -> None:
        """Per channel and with unsigned activations, which both peers run fastest."""
        from onnxruntime import quantization

        # The file takes a fixed number of rows, so the sample is cut or repeated to fit.
        sample, rows = np.moveaxis(self.sample(), -1, 1), np.arange(self.job.rows)
        starts = range(0, len(sample), len(rows))
        feeds = ({"x": sample.take(start + rows, axis=0, mode="wrap")} for start in starts)

        class Sample(quantization.CalibrationDataReader):
            def get_next(self) -> Any:
                return next(feeds, None)

        logging.disable(logging.WARNING)  # its advice to simplify a graph that is already simple
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            onnx.load(path), path, Sample(), per_channel=True, activation_type=unsigned
        )

    def _assemble(self) -> bytes:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.feature_order: Array | slice = slice(None)
        x = "x"
        for place, (layer, shape) in enumerate(self.net.walk()):
            x = self._activate(layer.activation, self._layer(place, layer, shape, x))
        if self.job.task == "predict":
            x = self._activate(self.net.output_activation, x)
        return self._serialize(x)

    def _serialize(self, output: str) -> bytes:
        def declare(name: str, dtype: Any, shape: nets.Shape) -> Any:
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(dtype), shape
            )

        inputs = [declare(name, array.dtype, array.shape) for name, array in self.feed.items()]
        outputs = [declare(output, self.X.dtype, (self.job.rows, self.net.outputs))]
        graph = helper.make_graph(self.nodes, self.net.name, inputs, outputs, self.constants)
        # Gelu needs opset 20, in which LeakyRelu has lost its float64 kernel.
        opset = 20 if any(node.op_type == "Gelu" for node in self.nodes) else 18
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
        return bytes(model.SerializeToString())

    def _node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Append a node, whose inputs are earlier outputs or constants, and name its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def _constant(self, values: Array) -> str:
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def _activate(self, name: str, x: str) -> str:
        match name:
            case "linear":
                return x
            case "silu":
                return self._node("Mul", x, self._node("Sigmoid", x))
            case "softmax":
                return self._node("Softmax", x, axis=1)
        return self._node(name.title().replace("_", ""), x)

    def _layer(self, place: int, layer: nets.Layer, shape: nets.Shape, x: str) -> str:
        axes = len(shape) - 1
        ones = np.ones(layer.output_shape(shape)[-1], self.net.precision)
        zeros = 0 * ones
        match layer:
            case nets.Dense() if place == 0 and self.columns is not None:
                x = self._node("MatMul", x, self._node("Gather", self.matrices[place], "columns"))
                return self._node("Add", self._node("Flatten", x), zeros)
            case nets.Dense():
                W, self.feature_order = self.matrices[place][self.feature_order], slice(None)
                return self._node("Gemm", x, W, zeros)
            case nets.Conv(_, kernel, stride):
                W = np.moveaxis(self.matrices[place], (-1, -2), (0, 1))
                pads = [kernel // 2] * 2 * axes
                return self._node("Conv", x, W, zeros, strides=[stride] * axes, pads=pads)
            case nets.Pool(kind, size):
                window = [size] * axes
                return self._node(f"{kind.title()}Pool", x, kernel_shape=window, strides=window)
            case nets.GlobalPool():
                return self._node("Flatten", self._node("GlobalAveragePool", x))
            case nets.Flatten():
                places = np.arange(math.prod(shape)).reshape(shape)
                self.feature_order = np.moveaxis(places, -1, 0).ravel()
                return self._node("Flatten", x)
            case nets.BatchNorm():
                return self._node("BatchNormalization", x, ones, zeros, zeros, ones)
            case nets.LayerNorm():
                return self._node("LayerNormalization", x, ones, zeros)
            case nets.Rescale(scale):
                return self._node("Mul", x, np.array(scale, self.net.precision))
        return x  # the other layers act only in training
