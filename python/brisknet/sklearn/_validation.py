"""The rows that early stopping watches, and their score."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedShuffleSplit

from brisknet import metrics
from brisknet._examples import Examples
from brisknet._model import Feed
from brisknet.sklearn._parameters import Parameters
from brisknet.sklearn._perceptron import Perceptron

if TYPE_CHECKING:
    from brisknet.sklearn._base import BaseMLP


def split(
    mlp: "BaseMLP", examples: Examples, fraction: float, generator: np.random.RandomState
) -> tuple[Examples, Examples]:
    """Return the training and validation rows, with the draws of `train_test_split`."""
    total, targets = examples.size, examples.targets
    wanted = math.ceil(fraction * total)
    if not 2 <= wanted < total:
        part = "validation" if wanted < 2 else "training"
        raise ValueError(
            f"The {part} set is too small: validation_fraction={fraction:g} of {total} sample(s) "
            f"leaves {wanted} to validate and {total - wanted} to train on. Use more rows, "
            "another fraction, or X_val and y_val."
        )
    if is_classifier(mlp) and targets.size == total:
        classes = targets.reshape(total)
        counts = np.bincount(classes)
        counts = counts[counts > 0]
        if counts.min() < 2 or len(counts) > min(wanted, total - wanted):
            # scikit-learn's splitter refuses these.
            return examples.split(wanted / total, True, generator.randint(2**32))
        splitter = StratifiedShuffleSplit(1, test_size=wanted, random_state=generator)
        training, validation = next(splitter.split(classes, classes))
    else:
        order = generator.permutation(total)
        training, validation = order[wanted:], order[:wanted]
    return examples._replace(rows=training), examples._replace(rows=validation)


def scorer(
    mlp: "BaseMLP", model: Perceptron, parameters: Parameters, feed: Feed
) -> Callable[[], float]:
    """Return a function that scores the present weights on `feed`. Higher is better."""
    rows, selection = feed.examples.rows, feed.examples.selection
    targets = feed.targets[selection]
    weights = None if feed.weights is None else feed.weights[selection]
    evaluate = model.engine.evaluate

    if parameters.scoring == "loss":
        return lambda: -model.shown_share * evaluate(feed.dataset, rows)[0]
    if parameters.scoring is None:
        metric = mlp._accuracy if is_classifier(mlp) else metrics.r2
        return lambda: metric(targets, evaluate(feed.dataset, rows)[1], weights)

    # The rows have lost their columns' names, which the estimator itself would warn of.
    nameless = object.__new__(type(mlp))
    vars(nameless).update(vars(mlp))
    vars(nameless).pop("feature_names_in_", None)
    score, inputs, y = get_scorer(parameters.scoring), feed.examples.inputs, mlp._decode(targets)
    inputs = inputs if rows is None else inputs[rows]
    options = {} if weights is None else {"sample_weight": weights}
    return lambda: float(score(nameless, inputs, y, **options))
