"""PyTorch, imported at its first use, so that the cases load where it is not installed.

Use `torch` and `F` only inside functions.
"""

import importlib

import brisknet as bk


class _Lazy:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        if name.startswith("_"):  # as when pytest looks through a file's names
            raise AttributeError(name)
        return getattr(importlib.import_module(self._module), name)


torch, F = _Lazy("torch"), _Lazy("torch.nn.functional")

# Any other activation is the function of its name in `torch.nn.functional`.
ACTIVATIONS = {
    "linear": lambda z: z,
    "exp": lambda z: z.exp(),
    "hard_sigmoid": lambda z: F.relu6(z + 3) / 6,  # `hardsigmoid` has a float32 slope of 1 / 6
    "hard_swish": lambda z: F.hardswish(z),
    "sin": lambda z: z.sin(),
    "softmax": lambda z: F.softmax(z, -1),
    "softplus": lambda z: F.softplus(z, threshold=50),  # the default of 20 is too rough for float64
}


def activate(activation, z):
    if isinstance(activation, bk.LeakyReLU):
        return F.leaky_relu(z, activation.slope)
    name = activation or "linear"
    return (ACTIVATIONS.get(name) or getattr(F, name))(z)
