"""The rows that early stopping watches, and their score."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedShuffleSplit

from brisknet import metrics
from brisknet._base._types import Array
from brisknet._data import _splits
from brisknet._data._examples import Examples
from brisknet._engine._engine import Feed
from brisknet._engine._scoring import Piece, score_pieces
from brisknet._engine._tally import Tally
from brisknet.sklearn._parameters import Parameters
from brisknet.sklearn._perceptron import Perceptron


def split(
    mlp: Any, examples: Examples, fraction: float, generator: np.random.RandomState
) -> tuple[Examples, Examples]:
    """Return the training and validation rows, drawn as scikit-learn draws them."""
    total, targets = examples.size, examples.targets[0]

    def draw(wanted: int) -> tuple[Array, Array]:
        if not is_classifier(mlp) or targets.size > total:
            order = generator.permutation(total)
            return order[wanted:], order[:wanted]
        if targets.ndim == 2 and 1 not in (total - wanted, *np.bincount(targets[:, 0])):
            splitter = StratifiedShuffleSplit(1, test_size=wanted, random_state=generator)
            training, validation = next(splitter.split(targets, targets[:, 0]))
            return training, validation
        # scikit-learn does not stratify several classes, and refuses a class of one row.
        classes = _splits.strata(targets, True)
        seed = int(generator.randint(2**32, dtype=np.int64))  # the default is int32 on Windows
        training, validation = _splits.stratified(classes, seed, wanted)
        return generator.permutation(training), validation

    wanted = math.ceil(fraction * total)
    return _splits.hold_out(examples, fraction, wanted, draw, "X_val and y_val")


def scorer(mlp: Any, model: Perceptron, parameters: Parameters, feed: Feed) -> Callable[[], float]:
    """Return a function that scores the present weights on `feed`. Higher is better."""
    rows, selection = feed.examples.rows, feed.examples.selection
    (all_targets,), (all_weights,) = feed.prepared.targets, feed.prepared.weights
    targets = all_targets[selection]
    weights = None if all_weights is None else all_weights[selection]

    def pieces() -> Iterator[Piece]:
        return score_pieces("fit: validation", model, model.objective, feed)

    def mean(measure: Callable[[Piece], float]) -> float:
        """Average a measure of each piece of the rows, by the pieces' weights."""
        whole, total = feed.prepared.total_weight(), 0.0
        for piece in pieces():
            if weight := feed.prepared._replace(rows=piece.examples.rows).total_weight():
                total += measure(piece) * (weight / whole)
        return float(total)

    def accuracy(piece: Piece) -> float:
        chosen = piece.examples.selection
        shares = None if all_weights is None else all_weights[chosen]
        return float(mlp._accuracy(all_targets[chosen], piece.outputs[0], shares))

    def r2() -> float:
        tally = Tally({"r2": metrics.r2}, feed.examples.output(0), model.objective.output_size)
        for piece in pieces():
            tally.add(piece.examples.rows, piece.outputs[0])
        return tally.scores()["r2"]

    if parameters.scoring == "loss":
        return lambda: -model.objective.shown_share * mean(lambda piece: piece.losses[0])
    if parameters.scoring is None and is_classifier(mlp):
        return lambda: mean(accuracy)
    if parameters.scoring is None:
        if len(targets) < 2:
            raise ValueError("fit: R² needs two rows in X_val. Pass more, or use scoring='loss'.")
        return r2

    # The rows have lost their columns' names, which the estimator itself would warn of.
    nameless = object.__new__(type(mlp))
    nameless.__dict__ = {k: v for k, v in vars(mlp).items() if k != "feature_names_in_"}
    chosen, inputs, y = (
        get_scorer(parameters.scoring),
        feed.examples.inputs[0],
        mlp._decode(targets),
    )
    inputs = inputs if rows is None else inputs[rows]
    options = {} if weights is None else {"sample_weight": weights}

    def score() -> float:
        if model.is_lent:  # the scorer has looked at `coefs_` before
            model.lend()
        value = float(chosen(nameless, inputs, y, **options))
        if not math.isfinite(value):
            raise ValueError(
                f"fit: scoring={parameters.scoring!r} gave {value} on the {len(targets)} "
                "validation rows. Validate on more rows, or use another score."
            )
        return value

    return score
