"""examples/house_prices.py, on files as people save them."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tabular.support import houses

EXAMPLE = Path(__file__).parents[2] / "examples/house_prices.py"
main = runpy.run_path(str(EXAMPLE))["main"]

X, y = houses(100)
HOUSES = X.assign(price=y).round({"area": 1, "price": 2})
PLAIN = HOUSES.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *options, target="price", encoding="utf-8"):
        (tmp_path / "houses.csv").write_bytes(content.encode(encoding))
        main([str(tmp_path / "houses.csv"), target, "--effort", "0.001", *options])
        return capsys.readouterr().out.partition("On 25 other houses")[2]

    return run


def test_it_reports_and_draws(run, tmp_path):
    pytest.importorskip("matplotlib")
    assert "median absolute error" in run(PLAIN, "--plot", str(tmp_path / "prices.png"))
    assert (tmp_path / "prices.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "content",
    [
        HOUSES.to_csv(index=False, sep=";", decimal=","),
        HOUSES.to_csv(index=False, sep="\t"),
        HOUSES.assign(price=HOUSES.price.map("${:,.2f}".format)).to_csv(index=False),
        "\N{BYTE ORDER MARK}" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\n\n,,,,,\n", 3),
        PLAIN.replace(",", " , "),
        PLAIN.replace("tiled", "TILED.", 1),
        PLAIN + f"Total,,,,,{HOUSES.price.sum()}\n",
    ],
    ids=["semicolons", "tabs", "dollars", "windows", "empty rows", "spaces", "spelling", "total"],
)
def test_other_ways_to_save_the_table_give_the_same_result(run, content):
    assert run(content) == run(PLAIN) != ""


@pytest.mark.parametrize("title", ["Houses sold in 2021\n", "Houses,,,,,\n\n", "Report\n"])
def test_a_title_row_is_named(run, title):
    with pytest.raises(SystemExit, match="title"):
        run(title + PLAIN)


def test_a_wrong_target_or_encoding_is_named(run):
    with pytest.raises(SystemExit, match="no column 'cost'"):
        run(PLAIN, target="cost")
    with pytest.raises(SystemExit, match="--encoding"):
        run(PLAIN, encoding="utf-16")
    assert run(PLAIN, "--encoding", "utf-16", encoding="utf-16") == run(PLAIN)


def test_it_runs_in_an_ascii_locale(tmp_path):
    (tmp_path / "houses.csv").write_text(PLAIN.replace("area", "größe"), "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, EXAMPLE, tmp_path / "houses.csv", "price", "--effort", "0.001"]
    done = subprocess.run(command, env=os.environ | ascii_only, capture_output=True, check=True)
    assert b"On 25 other houses" in done.stdout
