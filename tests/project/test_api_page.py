"""docs/api.md is what the docstrings make of it, and they describe every public argument."""

import re
import runpy
from pathlib import Path

import brisknet as bk

DOCS = Path(__file__).parents[2] / "docs"
builder = runpy.run_path(str(DOCS / "build_api.py"))


def test_the_page_is_up_to_date():
    assert builder["PAGE"].read_text("utf-8") == builder["page"](), "run python docs/build_api.py"


def test_every_argument_is_described():
    assert list(builder["undocumented"]()) == []


def test_an_argument_that_loses_its_description_is_found(monkeypatch):
    for item, name in [(bk.Dense, "units"), (bk.Network.fit, "shuffle")]:
        monkeypatch.setattr(item, "__doc__", item.__doc__.replace(f"{name}:", "other:"))
    assert {"Dense(units)", "Network.fit(shuffle)"} <= set(builder["undocumented"]())


def test_every_public_name_and_activation_is_on_the_page():
    text = builder["page"]()
    headings = {heading.lower() for heading in re.findall(r"^#+ (.*)", text, re.M)}
    assert {name.lower() for name in bk.__all__} <= headings
    for package in ("plot", "sklearn", "tabular"):
        assert {f"{package}.{name.lower()}" for name in getattr(bk, package).__all__} <= headings
    core = bk._base._native.core
    assert all(re.search(rf"\b{name}\b", bk.Activation.__doc__) for name in core.activations)
    assert all(
        f'"{name}"' in text for name in (*core.initializers, *core.losses) if name != "custom"
    )


def test_links_to_the_page_find_their_headings():
    headings = {
        h.lower().replace(".", "") for h in re.findall(r"^#+ (.*)", builder["page"](), re.M)
    }
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    assert set(re.findall(r"api\.md#([\w-]+)", text)) <= headings


def test_formulas_are_not_read_as_markup():
    escaped = builder["escape"]("W**2 * f[j](x) and `a**b`")
    assert escaped == r"W\*\*2 * f[j]\(x) and `a**b`"
