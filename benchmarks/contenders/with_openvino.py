"""OpenVINO at its best: one request, which shares its inputs and outputs, tuned for latency."""

import sys
from pathlib import Path
from typing import Any

from ..nets import UnsupportedError
from .base import Array
from .onnx_file import OnnxModel

# Importing OpenVINO reports to its maker, unless this package seems to be missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402


class OpenVino(OnnxModel):
    def build(self) -> None:
        if self.net.precision == "float64":  # it would compute in float32
            raise UnsupportedError
        super().build()

    def load(self, path: Path) -> None:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # or it picks bfloat16 where the CPU has that
            "INFERENCE_NUM_THREADS": self.threads,
            "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than it is given
        }
        self.request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        # It takes a lone array faster than a dict.
        self.inputs: Any = self.feed if len(self.feed) > 1 else self.feed["x"]

    def predict(self) -> Array:
        outputs: Array = self.request.infer(self.inputs, share_inputs=True, share_outputs=True)[0]
        return outputs
