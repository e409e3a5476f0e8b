"""The errors of training and prediction that users may want to catch."""

from typing import Self


class DivergenceError(ArithmeticError, ValueError):
    """Training met a loss or weight that is not finite. The last finite weights were kept."""

    @classmethod
    def during(cls, operation: str, moment: str) -> Self:
        return cls(
            f"{operation}: training diverged {moment}: the loss or a weight is no longer finite. "
            "The last finite weights were kept. Scale the data (a Standardize() layer, "
            "scale_targets=True), lower the learning rate, or set the optimizer's clip_norm."
        )

    @classmethod
    def in_outputs(cls, operation: str, row: int) -> Self:
        return cls(
            f"{operation}: the outputs for row {row} overflow and are not finite (NaN or "
            'infinity). Scale the inputs as in training, or use precision="float64".'
        )
