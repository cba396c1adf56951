"""Write api.md from the docstrings. Run it after changing one; a test checks that it is current."""

import inspect
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import lsirm_pymc as lp

SECTIONS = {
    "data": "Reading data",
    "errors": "Reading data",
    "models": "Models",
    "core": "Models",
    "families": "Models",
    "inference": "Fitting",
    "results": "Fitting",
    "stats": "Analysis",
    "plots": "Figures",
    "workflows": "Workflows and reports",
    "reports": "Workflows and reports",
}


def _signature(thing: Any) -> str:
    if isinstance(thing, type):
        return ""
    found = inspect.signature(thing)
    plain = [one.replace(annotation=one.empty) for one in found.parameters.values()]
    return str(found.replace(parameters=plain, return_annotation=found.empty))


def _markdown(docstring: str) -> str:
    """Turn a NumPy docstring's sections into lists, and its mathematics into Markdown's."""
    text = re.sub(
        r"\.\. math::(.*?)\n\n",
        lambda m: f"$${' '.join(m[1].split())}$$\n\n",
        docstring,
        flags=re.DOTALL,
    )
    text = re.sub(r":math:`(.*?)`", r"$\1$", text).replace("``", "`")
    blocks, *sections = re.split(r"\n(\w+)\n-{3,}\n", text)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        blocks += f"\n**{title}**\n\n{_section(title, body.strip())}\n"
    return blocks.strip()


def _section(title: str, body: str) -> str:
    if title == "Examples":
        return f"```pycon\n{body}\n```"
    if title in ("Notes", "References"):
        return body
    entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", body)]
    return "\n".join(f"- `{head}` {' '.join(rest.split())}".strip() for head, _, rest in entries)


def page() -> str:
    """Make the reference."""
    entries = defaultdict(list)
    for name in sorted(set(lp.__all__) - {"zoo"}):
        thing = getattr(lp, name)
        text = f"### {name}\n\n`lp.{name}{_signature(thing)}`\n\n{_markdown(inspect.getdoc(thing))}"
        entries[SECTIONS[thing.__module__.split(".")[1]]].append((name, text))
    titles = list(dict.fromkeys(SECTIONS.values()))
    index = [
        f"- **{title}:** " + ", ".join(f"[{n}](#{n.lower()})" for n, _ in entries[title])
        for title in titles
    ]
    body = [f"## {title}\n\n" + "\n\n".join(text for _, text in entries[title]) for title in titles]
    head = "# API reference\n\nMade from the docstrings by `python docs/make_api.py`."
    return "\n\n".join([head, "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
