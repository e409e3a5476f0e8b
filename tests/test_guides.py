"""The code in the guides runs."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["training.md", "api.md"])
def test_the_blocks_run_in_order(page):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M)
    assert blocks
    exec(compile("\n".join(blocks), page, "exec"), {})
