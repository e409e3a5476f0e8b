"""One module per library. Each is imported only in the process that times it."""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    model: str  # the module's subclass of `base.Model`
    library: str


CONTENDERS = {
    "brisknet": Entry("with_brisknet", "Brisknet", "brisknet"),
    "drop-in": Entry("with_sklearn", "DropIn", "brisknet"),
    "estimator": Entry("with_estimators", "Estimator", "brisknet"),
    "scikit-learn": Entry("with_sklearn", "ScikitLearn", "sklearn"),
    "pytorch": Entry("with_torch", "PyTorch", "torch"),
    "pytorch-compiled": Entry("with_torch", "CompiledPyTorch", "torch"),
    "jax": Entry("with_jax", "Jax", "jax"),
    "onnxruntime": Entry("with_onnxruntime", "OnnxRuntime", "onnxruntime"),
    "openvino": Entry("with_openvino", "OpenVino", "openvino"),
}
OURS = ("brisknet", "drop-in", "estimator")
