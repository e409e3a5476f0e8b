"""The sequence examples, on small synthetic data."""

import gzip
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTENCE = "the quick brown fox jumps över the lazy dog. "


@pytest.fixture
def run(capsys):
    def run(name, *arguments):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](list(map(str, arguments)))
        return capsys.readouterr().out

    return run


def figure(printed, label):
    return float(re.search(rf"{label}:? +([\d.]+)", printed)[1])


@pytest.mark.parametrize("options", [[], ["--validate"]])
def test_activity_tells_slow_waves_from_fast_ones(options, run, tmp_path):
    y, phases = np.arange(400) % 2, np.random.default_rng(0).uniform(0, 7, (400, 1, 2))
    X = np.sin(np.outer(0.2 + y, np.arange(32))[..., None] + phases)
    arrays = {"x_train": X[:320], "y_train": y[:320], "x_test": X[320:], "y_test": y[320:]}
    np.savez(tmp_path / "data.npz", person_train=np.arange(320) // 40, **arrays)
    assert figure(run("activity", tmp_path / "data.npz", *options), "accuracy") == 100


def test_the_forecast_follows_a_wave_on_a_slope(run, tmp_path):
    t = np.arange(1500)
    table = pd.DataFrame({"name": "a", "wave": np.sin(t / 2) + t / 500, "still": 0.1})
    table.to_csv(tmp_path / "data.csv", index=False)
    printed = run("forecast", tmp_path / "data.csv", "--past", 16, "--horizon", 4, "--epochs", 15)
    assert figure(printed, "the network") < figure(printed, "the window's mean") / 10


def test_a_gru_writes_the_sentence_that_it_has_read(run, tmp_path):
    (tmp_path / "text.gz").write_bytes(gzip.compress(SENTENCE.encode() * 40))
    assert SENTENCE in run("write_text", tmp_path / "text.gz", "--steps", 150)


def test_the_transformer_learns_and_writes_beyond_its_context(run, tmp_path):
    (tmp_path / "text").write_text(SENTENCE * 40, "utf-8")
    printed = run("write_text", tmp_path / "text", "--transformer", "--steps", 20, "--length", 70)
    assert figure(printed, "Validation loss") < 0.9 * np.log(len(set(SENTENCE)))
    assert len(printed.splitlines()[-1]) == 70


@pytest.mark.parametrize("name", ["activity", "forecast", "write_text"])
@pytest.mark.parametrize("content", [None, "a,b\n1,2\n"])
def test_a_missing_or_unfit_file_is_a_usage_error(name, content, run, tmp_path):
    if content:
        (tmp_path / "data").write_text(content)
    with pytest.raises(SystemExit, match="2"):
        run(name, tmp_path / "data")
