import inspect

import pytest

import brisknet as bk
from brisknet._base import _keywords
from support import classification, classifier


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bk.Adam(lr=0.1), "Adam: it takes no 'lr'. Use 'learning_rate'."),
        (lambda: bk.AdamW(betas=(0.9, 0.99)), "Use 'beta1' and 'beta2'"),
        (lambda: bk.SGD(weight_decay=0.1), "Use AdamW"),
        (lambda: bk.Dense(out_features=3), "Use 'units'"),
        (lambda: bk.Dense(3, use_bias=False), "Use 'bias'"),
        (lambda: bk.Dense(3, kernel_initializer="zeros"), "Use 'initializer'"),
        (lambda: bk.Dense(3, input_dim=4), "Network's input_shape"),
        (lambda: bk.Embedding(input_dim=9, output_dim=4), "Use 'tokens'"),
        (lambda: bk.Conv2D(8, kernel_size=3, strides=2), "Use 'stride'"),
        (lambda: bk.MaxPool2D(kernel_size=2), "Use 'size'"),
        (lambda: bk.EarlyStopping(restore_best_weights=True), "Use 'restore_best'"),
        (lambda: classifier().fit(*classification(), verbose=0), "fit: .* Use 'progress'"),
        (lambda: classifier().fit(*classification(), validation_split=0.1), "validation_fraction"),
        # No name is offered that the callee lacks, and other errors stay as they are.
        (lambda: bk.Dense(3, strides=2), "unexpected keyword argument 'strides'"),
        (lambda: bk.AdamW(weight_decay="much"), "must be a number"),
    ],
)
def test_a_foreign_keyword_is_answered_with_ours(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_every_name_that_is_offered_exists():
    public = [
        item for item in vars(bk).values() if hasattr(getattr(item, "__init__", 0), "__wrapped__")
    ]
    names = {name for f in [*public, bk.Network.fit] for name in inspect.signature(f).parameters}
    assert _keywords._NAMES.keys() <= names
