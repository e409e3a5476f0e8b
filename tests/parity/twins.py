"""The reference network that mirrors a `brisknet.Network`."""

from dataclasses import fields
from functools import partial

import brisknet as bk
from brisknet import reference
from brisknet.losses import Loss


def settings(source):
    """Return an object's fields by name."""
    return {field.name: getattr(source, field.name) for field in fields(source)}


def window(layer, shape):
    """Return the size, stride and padding along each of the input's spatial axes."""
    size, stride, (top, left, bottom, right) = layer.window(shape)
    axes = slice(-layer.spatial_axes, None)
    return size[axes], stride[axes], [(top, bottom), (left, right)][axes]


def _convolution(layer, shape, w):
    return reference.Convolution(*w, *window(layer, shape)[1:])


def _pool(kind):
    return lambda layer, shape, w: kind(*window(layer, shape))


# Each takes the layer, the shape of its input and its weights.
LAYERS = {
    bk.Activation: lambda layer, shape, w: reference.Layer(),
    bk.AvgPool1D: _pool(reference.AveragePool),
    bk.AvgPool2D: _pool(reference.AveragePool),
    bk.BatchNorm: lambda layer, shape, w: reference.BatchNorm(*w, layer.momentum, layer.epsilon),
    bk.Blend: lambda layer, shape, w: reference.Blend(*w, reference.ACTIVATIONS[layer.function]),
    bk.CategoryEmbedding: lambda layer, shape, w: reference.CategoryEmbedding(*w, layer.levels),
    bk.Conv1D: _convolution,
    bk.Conv2D: _convolution,
    bk.Dense: lambda layer, shape, w: reference.Dense(*w),
    bk.Dropout: lambda layer, shape, w: reference.Dropout(layer.rate),
    bk.Flatten: lambda layer, shape, w: reference.Flatten(),
    bk.GlobalAvgPool1D: lambda layer, shape, w: reference.GlobalAveragePool(),
    bk.GlobalAvgPool2D: lambda layer, shape, w: reference.GlobalAveragePool(),
    bk.LayerNorm: lambda layer, shape, w: reference.LayerNorm(*w, layer.epsilon),
    bk.MaxPool1D: _pool(reference.MaxPool),
    bk.MaxPool2D: _pool(reference.MaxPool),
    bk.PeriodicEmbedding: lambda layer, shape, w: reference.PeriodicEmbedding(
        w[0], layer.start, *w[1:]
    ),
    bk.PiecewiseEmbedding: lambda layer, shape, w: reference.PiecewiseEmbedding(*w, layer.start),
    bk.RandomFlip: lambda layer, shape, w: reference.RandomFlip(**settings(layer)),
    bk.RandomShift: lambda layer, shape, w: reference.RandomShift(*layer.pixels),
    bk.Rescale: lambda layer, shape, w: reference.Rescale(**settings(layer)),
    bk.Scale: lambda layer, shape, w: reference.Scale(*w),
    bk.Standardize: lambda layer, shape, w: reference.Standardize(*w),
}


def layers_of(net):
    """Yield each layer with the shape of its input and float64 copies of its weights."""
    weights = net.get_weights()
    for index, layer in enumerate(net.layers):
        own = [weights[i].astype(float) for i in net._model.positions_of(index)]
        yield layer, net._model.architecture.shapes[index], own


def layer_twin(layer, shape, weights):
    twin = LAYERS[type(layer)](layer, shape, weights)
    twin.activation = reference.ACTIVATIONS[layer.activation_name]
    if isinstance(getattr(layer, "activation", None), bk.LeakyReLU):
        twin.activation = reference.leaky_relu(layer.activation.slope)
    for name in settings(reference.Layer()).keys() & settings(layer).keys() - {"activation"}:
        setattr(twin, name, getattr(layer, name))
    return twin


def loss_twin(loss):
    if isinstance(loss, Loss):
        return partial(reference.LOSSES[loss.name], **settings(loss))
    return reference.Custom(loss) if callable(loss) else reference.LOSSES[loss]


def optimizer_twin(optimizer):
    """The two sides give their options the same names."""
    return reference.OPTIMIZERS[optimizer._options()["rule"]](**settings(optimizer))


def twin_of(net, kind=reference.Network):
    """Mirror a network that has not been trained yet."""
    layers = [layer_twin(*entry) for entry in layers_of(net)]
    return kind(layers, loss_twin(net.loss), optimizer_twin(net.optimizer), net.l2, net.seed)
