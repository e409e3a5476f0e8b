"""The reference network that mirrors a `brisknet.Network`."""

from dataclasses import fields
from functools import partial

import brisknet as bk
from brisknet import reference
from brisknet.losses import Loss
from parity.compare import part


def settings(source):
    """Return an object's fields by name."""
    return {field.name: getattr(source, field.name) for field in fields(source)}


def layers_of(net):
    """Yield each layer that the engine runs, with float64 copies of its arrays by name."""
    architecture, weights = net._model.architecture, net.get_weights()
    for index, layer in enumerate(architecture.layers):
        own = architecture.positions(index)
        yield layer, {architecture.tensors[i].name: weights[i].astype(float) for i in own}


def layer_twin(layer, arrays):
    activation = reference.ACTIVATIONS[layer.activation_name]
    if isinstance(getattr(layer, "activation", None), bk.LeakyReLU):
        activation = reference.leaky_relu(layer.activation.slope)
    described = settings(layer) | arrays | {"activation": activation}
    return reference.TWINS[layer.operation].from_settings(described)


def loss_twin(loss):
    if isinstance(loss, Loss):
        return partial(reference.LOSSES[loss.name], **settings(loss))
    return reference.Custom(loss) if callable(loss) else reference.LOSSES[loss]


def optimizer_twin(optimizer):
    """The two sides give their options the same names."""
    return reference.OPTIMIZERS[optimizer._options()["rule"]](**settings(optimizer))


def twin_of(net, *, in_users_units=False):
    """Mirror a network that has not been trained yet.

    A target scale belongs to its output. `in_users_units` makes it a layer like any other, so that
    the loss compares predictions with the targets as they are.
    """
    architecture, outputs = net._model.architecture, {}
    layers = [layer_twin(*entry) for entry in layers_of(net)]
    calls = [reference.Call(layer, inputs) for layer, inputs, _ in architecture.operations]
    for name, _, value, raw, scale in architecture.outputs:
        loss = loss_twin(part(net.loss, name)), net.loss_weights[name]
        is_plain = scale is None or in_users_units
        described = (value, *loss) if is_plain else (raw, *loss, layers[scale])
        outputs[name] = reference.Output(*described)
    scales = sum(output.scale is not None for output in outputs.values())  # they come last
    return reference.Network(
        layers[: len(layers) - scales],
        outputs if architecture.graph.is_keyed else outputs.popitem()[1],
        optimizer_twin(net.optimizer),
        net.l2,
        net.seed,
        calls=calls[: len(calls) - scales],
        inputs=[port.name for port in architecture.graph.inputs],
    )
