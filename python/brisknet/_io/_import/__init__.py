"""Import from PyTorch and ONNX.

Both front ends, `torch_*` and `onnx_*`, walk their model on one batch of fixed size, and state each
operator in the terms of `arithmetic`, `selection`, `functions`, `axes`, `weighted`, `sequences` and
`windows`. Those add layers to a graph of `tensors.Node`s. `assembly` tidies that graph, and
`source` finds the order of the input's axes and compares the result with the original.
"""
