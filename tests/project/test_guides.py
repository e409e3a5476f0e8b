"""The code in the README and the docs runs, and draws the pictures that they show."""

import runpy
import traceback
from pathlib import Path

import pytest

import brisknet as bk

pytest.importorskip("matplotlib")

DOCS = Path(__file__).parents[2] / "docs"
runner = runpy.run_path(str(DOCS / "run_pages.py"))


@pytest.mark.parametrize("page", runner["PAGES"], ids=lambda page: page.name)
def test_the_blocks_run_in_order(page):
    try:
        for picture, _ in runner["run"](page):
            assert picture.is_file(), "run python docs/run_pages.py"
    except ModuleNotFoundError as error:
        if error.name != "torch":  # the only import that the test extra leaves out
            raise
        pytest.skip("the rest of the page needs PyTorch")
    finally:
        bk.set_num_threads(None)


def test_each_picture_is_shown():
    text = "".join(page.read_text("utf-8") for page in runner["PAGES"])
    assert [p.name for p in DOCS.glob("pictures/*") if f"pictures/{p.name}" not in text] == []


def test_a_failing_block_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\nText.\n```python\n1 / x\n```\n")
    with pytest.raises(ZeroDivisionError) as failure:
        list(runner["run"](page))
    frame = traceback.extract_tb(failure.tb)[-1]
    assert (frame.filename, frame.lineno, frame.line) == (str(page), 6, "1 / x")
