"""What users may rely on is listed in `public_api.txt`, so that no change to it goes unnoticed.

After a change that is meant, run `python -m tests.test_public_api`. A line that goes needs a step in the changelog.
"""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

from pydantic import BaseModel

LIST = Path(__file__).with_name("public_api.txt")
REFERENCE = Path(__file__).parent.parent / "docs" / "api.md"
MANUAL = "".join(page.read_text() for page in REFERENCE.parent.glob("*.md") if page.stem != "architecture")
DOCUMENTED = set(re.findall(r"\w+", " ".join(re.findall(r"```python.*?```|`[^`\n]+`", MANUAL, re.S))))
"""A class's other members are the library's own."""


def public_names():
    """The top of the package, the errors, and the reference's table of other modules."""
    import swarm.errors

    names = {("swarm", name) for name in swarm.__all__}
    errors, _, others = REFERENCE.read_text().partition("## Errors")[2].partition("## Other modules")
    names |= {
        ("swarm.errors", name) for name in re.findall(r"`(\w+Error)`", errors) if name in vars(swarm.errors)
    }
    for module, listed in re.findall(r"^\|[^|]*`(swarm[\w.]*)` \| ([^|]*)\|", others, re.M):
        names |= {(module, name) for name in re.findall(r"`(\w+)(?:\([^`]*\))?`", listed)}
    return sorted(names)


def parameters(function):
    """Names and kinds, with `=` for a default. Annotations print differently from one Python to the next."""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=")


def members(kind):
    if issubclass(kind, Exception):
        yield f" is a {kind.__base__.__name__}"
        return
    ours = [base for base in kind.__mro__ if base.__module__.startswith("swarm.")]
    fields = set(kind.model_fields if issubclass(kind, BaseModel) else getattr(kind, "_fields", ()))
    fields |= {each.name for each in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    if not fields and any("__init__" in vars(base) for base in ours):
        yield parameters(kind.__init__)
    for name in sorted(fields | {name for base in ours for name in vars(base)}):
        if name in DOCUMENTED and not name.startswith("_"):
            value = None if name in fields else getattr(kind, name, None)
            yield f".{name}{parameters(value) if inspect.isroutine(value) else ''}"


def lines():
    for module, name in public_names():
        value, path = getattr(importlib.import_module(module), name), f"{module}.{name}"
        yield path + (parameters(value) if inspect.isfunction(value) else "")
        if inspect.isclass(value):
            yield from (path + member for member in members(value))


def test_the_public_api_is_the_one_that_is_listed():
    assert list(lines()) == LIST.read_text().splitlines()


if __name__ == "__main__":
    LIST.write_text("\n".join(lines()) + "\n")
