"""Results depend on neither the threads, how they divide the work, nor a row's place."""

from dataclasses import replace

import pytest

from parity.cases import CASES, PATHS
from parity.checks import check_divided_rows, check_places, check_threads, run
from parity.problem import Sample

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
