"""Build api.md from the docstrings: `python docs/build_api.py`.

A docstring is prose, then sections such as "Args:" whose entries are "name, name: text". An
argument is described by the docstring that takes it, or else by a base class or its section.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator

import brisknet as bk
import brisknet.sklearn
import brisknet.tabular
from brisknet import callbacks, inspection, layers, losses, metrics, optimizers, plot, schedules
from brisknet._base._checks import Settings
from brisknet.layers import _weighted

PAGE = Path(__file__).with_name("api.md")
HEAD = """\
<!-- docs/build_api.py writes this page. Change the docstrings, and run it. -->
# API reference

Everything here is in `brisknet`, imported as `bk`. `brisknet.plot`, `brisknet.sklearn` and
`brisknet.tabular` each need an import of their own. The [manual](../README.md#manual) shows the
pieces in use.

In the formulas, x or A_prev is a layer's input, Z its result before the activation g, and A = g(Z)
its output.
"""
# Base classes whose keywords stand once, and not in the signature of each class that takes them.
SHARED = [
    layers.Layer,
    _weighted.WeightedLayer,
    _weighted.TrainableLayer,
    _weighted.ProductLayer,
    optimizers.GradientDescent,
]
# Base classes that have nothing to tell a user.
HIDDEN = [losses.Loss, optimizers.Optimizer]
# Users make objects of these classes. The other classes that are no settings, they only get.
MADE_BY_USERS = (bk.Network, bk.Input, bk.EarlyStopping, bk.ReduceOnPlateau, bk.Checkpoint)
SECTIONS: dict[str, ModuleType | None] = {
    "Networks": None,
    "Layers": layers,
    "Losses": losses,
    "Optimizers": optimizers,
    "Schedules": schedules,
    "Metrics": metrics,
    "Callbacks": callbacks,
    "Inspection": inspection,
    "Functions": None,
    "Plots": plot,
    "scikit-learn": brisknet.sklearn,
    "Tables": brisknet.tabular,
}
# More about a name, where its docstring is short.
NOTES = {
    "build_info": """\
| Key | Value |
|---|---|
| `"isa"` | The instruction set in use: `"avx512"`, `"avx2"`, `"baseline"` or `"neon"` |
| `"supported_isas"` | Those that this CPU can run. The best comes first, and is used unless the \
variable `BRISKNET_ISA` names another at import |
| `"bfloat16"` | Whether `precision="bfloat16"` has its instructions, or computes in float32 |
| `"lanes"` | The float32 values in one vector |
| `"compiler"`, `"eigen"` | The versions that built the native code |""",
    "DivergenceError": "It is an `ArithmeticError` and a `ValueError`.",
}
OPERATORS = ("__getitem__", "__call__")
_HEADING = re.compile(r"^(Args|Attributes|Returns|Raises):\n", re.M)


class Docstring(NamedTuple):
    prose: str
    sections: dict[str, list[str]]

    @classmethod
    def of(cls, item: Any) -> "Docstring":
        prose, *rest = _HEADING.split(inspect.cleandoc(item.__doc__ or ""))
        entries = [re.split(r"\n(?=\S)", textwrap.dedent(body).strip()) for body in rest[1::2]]
        joined = [[" ".join(entry.split()) for entry in own] for own in entries]
        return cls(prose.strip(), dict(zip(rest[::2], joined, strict=True)))

    @property
    def arguments(self) -> dict[str, str]:
        pairs = (entry.split(": ", 1) for entry in self.sections.get("Args", []))
        return {name: text for names, text in pairs for name in names.split(", ")}


def escape(text: str) -> str:
    """Keep Markdown from reading formulas as emphasis, links or tags."""
    pieces = re.split(r"(`[^`]*`|^    .*$)", text, flags=re.M)
    special = r"\*(?=\S)|(?<=\S)\*|(?<=\])\(|<(?=\w)"
    pieces[::2] = [re.sub(special, r"\\\g<0>", piece) for piece in pieces[::2]]
    return "".join(pieces)


def public_names() -> dict[Any, str]:
    """Return each public class and function with the name by which users reach it."""
    names = {}
    for module in (*filter(None, SECTIONS.values()), bk):
        prefix = "" if module is bk else module.__name__.removeprefix("brisknet.") + "."
        for name in getattr(module, "__all__", dir(module)):
            item = getattr(module, name)
            is_code = inspect.isclass(item) or inspect.isfunction(item)
            if is_code and item not in HIDDEN:
                names[item] = prefix + name
    return names | {item: item.__name__ for item in SHARED}


def section_of(item: Any) -> str:
    for title, module in SECTIONS.items():
        if module and item.__module__.startswith(module.__name__):
            return title
    if item is bk.Trace:
        return "Inspection"
    return "Networks" if inspect.isclass(item) and item is not bk.DivergenceError else "Functions"


def parameters_of(item: Any) -> list[inspect.Parameter] | None:
    """Return what a user passes, or None for a class that users do not call."""
    if inspect.isclass(item) and not issubclass(item, (Settings, BaseEstimator, *MADE_BY_USERS)):
        return None
    found = inspect.signature(item).parameters.values()
    return [p.replace(annotation=p.empty) for p in found if p.name != "self"]


def describer(name: str, item: Any, owner: type | None = None) -> Any:
    """Return the object whose docstring describes an argument, if there is one."""
    candidates = [*getattr(item, "__mro__", [item]), owner, SECTIONS[section_of(item)]]
    return next((each for each in candidates if name in Docstring.of(each).arguments), None)


def members_of(item: Any) -> dict[str, Any]:
    """Return the methods and properties that a class's entry lists."""
    if not inspect.isclass(item) or issubclass(item, (Settings, BaseException)):
        return {}
    listed = [base for base in item.__mro__[1:] if base in public_names()]
    members: dict[str, Any] = {}
    for base in item.__mro__:
        for name, member in vars(base).items() if base.__module__.startswith("brisknet") else ():
            is_public = not name.startswith("_") or (name in OPERATORS and member.__doc__)
            # This reaches what a descriptor hides, and leaves out what scikit-learn adds.
            module = getattr(getattr(item, name, None), "__module__", "")
            is_code = isinstance(member, property) or (
                inspect.isroutine(member) and module.startswith("brisknet")
            )
            if is_public and is_code and not any(hasattr(other, name) for other in listed):
                members.setdefault(name, getattr(item, name))
    return members


def undocumented() -> Iterator[str]:
    """Yield each public name without a docstring, and each argument that none describes."""
    for owner, title in public_names().items():
        methods = {f"{title}.{k}": m for k, m in members_of(owner).items() if callable(m)}
        for name, item in ({title: owner} | methods).items():
            if not item.__doc__ or item.__doc__.startswith(f"{item.__name__}("):  # a dataclass's
                yield name
            for parameter in parameters_of(item) or ():
                shared = owner if parameters_of(owner) is None else None  # as `Callback`'s run
                if describer(parameter.name, item, shared) is None:
                    yield f"{name}({parameter.name})"


def bullet(names: str, text: str) -> str:
    return f"- {', '.join(f'`{name}`' for name in names.split(', '))}: {escape(text)}"


def sections_of(docstring: Docstring, skipped: str = "") -> Iterator[str]:
    for heading, entries in docstring.sections.items():
        if heading == "Returns":
            yield f"Returns: {escape(' '.join(entries))}"
        elif heading != skipped:
            yield f"{heading}:\n\n" + "\n".join(bullet(*entry.split(": ", 1)) for entry in entries)


def entry(item: Any, name: str, level: int, seen: dict[Any, str]) -> Iterator[str]:
    """Yield the paragraphs about one class, function or method. `seen` has the methods so far."""
    docstring, parameters = Docstring.of(item), parameters_of(item)
    yield "#" * level + " " + name.replace("__", r"\_\_")
    shown, texts, bases = [], {}, {}
    for parameter in parameters or ():
        source = describer(parameter.name, item)
        if source in SHARED and source is not item and parameter.kind is parameter.KEYWORD_ONLY:
            bases[source] = None
            continue
        shown.append(parameter)
        if source is not None and not inspect.ismodule(source):
            text = Docstring.of(source).arguments[parameter.name]
            texts.setdefault(text, []).append(parameter.name)
    if parameters is not None:
        signature = str(inspect.Signature(shown))[:-1] + (", " * bool(shown) + "...") * bool(bases)
        yield f"`{name}{signature})`".replace("'", '"')
    yield from (escape(docstring.prose), NOTES.get(name, ""))
    lines = [bullet(", ".join(names), text) for text, names in texts.items()]
    if bases:
        nearest = next(base for base in item.__mro__[1:] if base in SHARED).__name__
        lines.append(f"- `...`: The keywords of [{nearest}](#{nearest.lower()}).")
    if lines:
        yield "\n".join(lines)
    yield from sections_of(docstring, "" if parameters is None else "Args")

    members = members_of(item)
    if properties := {key: m for key, m in members.items() if isinstance(m, property)}:
        yield "Properties:\n\n" + "\n".join(
            f"- `{key}`{' (assignable)' * bool(m.fset)}"
            + (f": {escape(' '.join(m.__doc__.split()))}" if m.__doc__ else "")
            for key, m in properties.items()
        )
    methods = {
        key: getattr(m, "__func__", m) for key, m in members.items() if key not in properties
    }
    if shared := [key for key, method in methods.items() if method in seen]:
        first = seen[methods[shared[0]]]
        link = f"[{first}](#{first.lower().replace('.', '')})"
        yield f"It shares {', '.join(f'`{key}`' for key in shared)} with {link}."
    for key, method in methods.items():
        if key not in shared:
            seen[method] = name
            yield from entry(members[key], key, level + 1, seen)


def page() -> str:
    names, paragraphs = public_names(), [HEAD.rstrip()]
    seen: dict[Any, str] = {}
    for title, module in SECTIONS.items():
        items = [item for item in names if section_of(item) == title]
        items.sort(
            key=lambda item: (item is not bk.Network, item not in SHARED, names[item].lower())
        )
        paragraphs.append(f"## {title}")
        if module:
            docstring = Docstring.of(module)
            paragraphs += [escape(docstring.prose), *sections_of(docstring)]
        for item in items:
            paragraphs += entry(item, names[item], 3, seen)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
