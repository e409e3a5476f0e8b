"""Results depend on neither the threads, how they divide the work, nor a row's place."""

from dataclasses import replace

import numpy as np
import pytest

from brisknet import Dense
from parity.cases import CASES, PATHS
from parity.checks import check_divided_rows, check_places, check_threads, run
from parity.problem import Case, Sample, mostly_zero

MANY = (2, 3, 5, 16, 64)
LEAST_SLICES = 16  # of the large batches below


@pytest.mark.parametrize("name", PATHS)
def test_same_bits(name, isa, precision):
    run([check_threads, check_divided_rows, check_places], CASES[name], precision)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("row blocks", 701),
        ("batch norm on slices", 450),
        ("a table on slices", 450),
        ("slices of images", 140),
        ("shared layers", 3001),
        ("two heads, sparse and scaled", 301),
    ],
)
def test_rows_among_many_threads(name, rows, isa, precision):
    sample = Sample(replace(CASES[name], rows=rows, epochs=1), seed=0)
    for (threads, _), parts in check_threads(sample, precision, MANY, ["rows"]).items():
        assert min(threads, LEAST_SLICES) <= parts["step"] <= threads
        assert parts["predict"] == parts["evaluate"] == threads


@pytest.mark.parametrize(
    "name",
    ["slices of columns", "parts of the input", "wide shared layers"],
)
def test_columns_among_many_threads(name, isa, precision):
    """Only columns can make more parts than the batch has rows."""
    for (threads, _), parts in check_threads(
        CASES[name].problem, precision, MANY, ["columns"]
    ).items():
        assert {*parts.values()} == {threads}


@pytest.mark.parametrize("rows", [70, 301])
def test_skipped_zeros_among_threads(rows, isa, precision):
    """A thread's share of a product may be too narrow for skipping where the whole is not."""
    layers = [Dense(209, "relu"), Dense(150, "tanh"), Dense(131, "relu"), Dense(2)]
    check_threads(Sample(Case(290, layers, rows=rows, epochs=1), seed=0), precision, (2, 5))


@pytest.mark.parametrize("units", [49, 64, 113, 192, 193, 400])
def test_skipping_zeros_changes_no_bit(units, isa, precision):
    """Among many rows that have no zeros, those of a few are multiplied like any other value."""
    net = Case(131, [Dense(units, "relu")]).network(precision, seed=0)
    rng = np.random.default_rng(units)
    few = mostly_zero(rng, (9, 131)) * rng.integers(2, size=(9, 131))
    few[3] = 0
    among_many = net.predict(np.concatenate([few, rng.normal(size=(80, 131))]))
    np.testing.assert_array_equal(net.predict(few), among_many[:9])
