"""The rows that early stopping watches, and their score."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedShuffleSplit

from brisknet import metrics
from brisknet._data._examples import Examples
from brisknet._engine._model import Feed
from brisknet.sklearn._parameters import Parameters
from brisknet.sklearn._perceptron import Perceptron

if TYPE_CHECKING:
    from brisknet.sklearn._base import BaseMLP


def split(
    mlp: "BaseMLP", examples: Examples, fraction: float, generator: np.random.RandomState
) -> tuple[Examples, Examples]:
    """Return the training and validation rows, drawn as scikit-learn draws them."""
    total, targets = examples.size, examples.targets
    wanted = math.ceil(fraction * total)
    if not 2 <= wanted < total:
        part = "validation" if wanted < 2 else "training"
        raise ValueError(
            f"The {part} set is too small: validation_fraction={fraction:g} of {total} sample(s) "
            f"leaves {wanted} to validate and {total - wanted} to train on. Use more rows, "
            "another fraction, or X_val and y_val."
        )
    if not is_classifier(mlp) or targets.size > total:
        order = generator.permutation(total)
        training, validation = order[wanted:], order[:wanted]
    elif targets.ndim == 2 and 1 not in (total - wanted, *np.bincount(targets[:, 0])):
        splitter = StratifiedShuffleSplit(1, test_size=wanted, random_state=generator)
        training, validation = next(splitter.split(targets, targets[:, 0]))
    else:  # scikit-learn does not stratify several classes, and refuses a class of one row
        kept, held_out = examples.split(wanted / total, True, generator.randint(2**32))
        return kept._replace(rows=generator.permutation(np.asarray(kept.rows))), held_out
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
        if len(targets) < 2 and not is_classifier(mlp):
            raise ValueError("fit: R² needs two rows in X_val. Pass more, or use scoring='loss'.")
        metric = mlp._accuracy if is_classifier(mlp) else metrics.r2
        return lambda: metric(targets, evaluate(feed.dataset, rows)[1], weights)

    # The rows have lost their columns' names, which the estimator itself would warn of.
    nameless = object.__new__(type(mlp))
    nameless.__dict__ = {k: v for k, v in vars(mlp).items() if k != "feature_names_in_"}
    chosen, inputs, y = get_scorer(parameters.scoring), feed.examples.inputs, mlp._decode(targets)
    inputs = inputs if rows is None else inputs[rows]
    options = {} if weights is None else {"sample_weight": weights}

    def score() -> float:
        value = float(chosen(nameless, inputs, y, **options))
        if not math.isfinite(value):
            raise ValueError(
                f"fit: scoring={parameters.scoring!r} gave {value} on the {len(targets)} "
                "validation rows. Validate on more rows, or use another score."
            )
        return value

    return score
