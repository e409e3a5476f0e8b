"""ONNX Runtime at its best: fixed shapes, and its output named in advance."""

from pathlib import Path

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernelError

from ..nets import UnsupportedError
from .base import Array
from .onnx_file import OnnxModel


class OnnxRuntime(OnnxModel):
    def load(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        try:
            self.session = onnxruntime.InferenceSession(
                path, options, providers=["CPUExecutionProvider"]
            )
        except NoKernelError as error:  # many operators lack float64
            raise UnsupportedError from error
        self.output_names = [self.session.get_outputs()[0].name]

    def predict(self) -> Array:
        outputs: Array = self.session.run(self.output_names, self.feed)[0]
        return outputs
