"""Networks that are more than a list of `nets.Layer`s, each written out for every library.

A module here defines a subclass of `nets.Kind`, and lists some in `NETS`. It is found by itself.
"""

import importlib
import pkgutil

from ..nets import Net

KINDS: list[Net] = [
    net
    for module in pkgutil.iter_modules(__path__)
    for net in importlib.import_module(f"{__name__}.{module.name}").NETS
]
