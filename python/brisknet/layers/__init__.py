"""Layers. They are immutable descriptions; the weights belong to the `Network`."""

from brisknet.layers import _int8 as _int8  # not public, but model files name its layers
from brisknet.layers._augmentation import *
from brisknet.layers._base import Layer as Layer
from brisknet.layers._base import LeakyReLU as LeakyReLU
from brisknet.layers._base import Value as Value
from brisknet.layers._basic import *
from brisknet.layers._combining import *
from brisknet.layers._general import *
from brisknet.layers._graph import *
from brisknet.layers._images import *
from brisknet.layers._normalization import *
from brisknet.layers._sequences import *
from brisknet.layers._tables import *
