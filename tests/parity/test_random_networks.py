"""Random stacks of layers, for the neighbours that nobody thought of listing."""

from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

import brisknet as bk
from parity.checks import AGAINST_REFERENCE, check_places, check_prediction, check_step, run
from parity.compare import EPSILON
from parity.families.functions import ACTIVATIONS, LOSSES, last_activations
from parity.problem import Case, NearKink, images

# Layers fuse around ReLU and linear ones, so those come often. A stack of exp would overflow.
activations = st.sampled_from([None, "relu"]) | st.sampled_from(sorted({*ACTIVATIONS} - {"exp"}))
trainable = st.sampled_from([True, True, True, False])
small = st.integers(1, 3)
pairs = st.tuples(small, small)
channels = st.sampled_from([1, 2, 3, 5, 8, 9, 16, 17])

# A large epsilon keeps the normalisation of two nearly equal values from magnifying rounding.
any_shape = [
    st.builds(bk.Activation, activations),
    st.builds(bk.BatchNorm, epsilon=st.just(0.3), activation=activations, trainable=trainable),
    st.builds(bk.LayerNorm, st.just(0.3), activations, trainable=trainable),
    st.builds(bk.Dropout, st.sampled_from([0.0, 0.25])),
    st.just(bk.Rescale(-0.75, 0.25)),
    st.just(bk.Standardize()),
    st.just(bk.PReLU()),
    st.just(bk.ChannelDropout(0.25)),
]
dense = st.builds(bk.Dense, st.integers(1, 70), activations, trainable=trainable)
convolution = st.builds(
    bk.Conv2D,
    channels,
    pairs,
    st.just(1) | pairs,
    st.just("same"),
    activations,
    dilation=st.just(1) | pairs,
    trainable=trainable,
)
pool = st.one_of(
    st.builds(kind, pairs, st.none() | pairs, st.just("same"))
    for kind in (bk.MaxPool2D, bk.AvgPool2D)
)
motion = st.sampled_from(
    [bk.RandomFlip(True, True), bk.RandomShift(1), bk.RandomAffine(30, 0.2, 1), bk.RandomErase()]
)
optimizers = st.sampled_from(
    [
        bk.SGD(0.002),
        bk.SGD(0.002, 0.5, nesterov=True, clip_norm=1.0),
        bk.AdamW(0.002, epsilon=0.1, weight_decay=0.5),
        bk.RMSprop(0.002, 0.9, 0.1, clip_value=0.1),
    ]
)


def stack(main, others):
    """Up to four layers, half of them of the main kinds."""
    return st.lists(
        st.sampled_from([main, st.one_of(others)]).flatmap(lambda kind: kind),
        min_size=1,
        max_size=4,
    )


@st.composite
def cases(draw):
    shape, layers = draw(st.integers(1, 40)), []
    if draw(st.booleans()):
        shape = (draw(st.integers(1, 9)), draw(st.integers(1, 9)), draw(channels))
        layers += draw(stack(convolution | pool, [*any_shape, motion]))
        layers += [draw(st.sampled_from([bk.Flatten(), bk.GlobalAvgPool2D()]))]
    layers += draw(stack(dense, any_shape))
    loss = draw(st.sampled_from(LOSSES))
    last = draw(st.sampled_from(last_activations(loss)))
    layers += [bk.Dense(draw(st.integers(2 if last == "softmax" else 1, 5)), last)]
    rows = draw(st.integers(1, 24))
    return Case(
        shape,
        layers,
        loss=loss,
        optimizer=draw(optimizers),
        rows=rows,
        epochs=1,
        weighted=draw(st.booleans()),
    )


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(case=cases())
def test_random_network(case, isa):
    for precision in EPSILON:
        try:
            run([*AGAINST_REFERENCE, check_places], case, precision)
        except NearKink:
            reject()


@st.composite
def convolutions(draw):
    groups, width = draw(st.sampled_from([1, 2, 3, 8, 18])), st.sampled_from([1, 1, 2, 9])
    channels, window = groups * draw(width), (draw(pairs), draw(pairs), "same")
    if draw(st.booleans()):
        layer = bk.Conv2D(groups * draw(width), *window, groups=groups, dilation=draw(pairs))
    else:
        layer = bk.Conv2DTranspose(draw(width), *window)
    shape = (draw(st.integers(1, 7)), draw(st.integers(1, 7)), 2)
    return images(shape, bk.Conv2D(channels, 1), layer, rows=draw(st.integers(1, 5)), epochs=1)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(case=convolutions())
def test_any_convolution_matches_the_reference(case, isa):
    try:
        run([check_prediction, check_step], case, "float32")
    except NearKink:
        reject()
