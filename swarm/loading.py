"""Finding what a command line names: `module:attribute` or `file.py:attribute`."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import re
import sys
import traceback
import zlib
from collections.abc import Callable, Mapping
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .errors import UsageError

if TYPE_CHECKING:
    from .agent import Agent


def load_agent(spec: str) -> Agent:
    from .agent import Agent

    found = load_attribute(spec)
    if not isinstance(found, Agent):
        raise UsageError(f"{spec} is a {type(found).__name__}, not an Agent.{_choices(load_module(spec))}")
    return found


def load_attribute(spec: str) -> Any:
    """The attribute may be dotted, as in `app:team.triage`."""
    place, attribute = _split(spec)
    module = load_module(spec)
    if not attribute:
        raise UsageError(f"Say what to use from {place}, as in {place}:NAME.{_choices(module)}")
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        raise UsageError(f"{place} has no attribute {attribute!r}.{_choices(module)}") from None


def load_module(spec: str) -> ModuleType:
    """Import the part before the colon, once. It sees the modules beside it and those in this folder."""
    place, _ = _split(spec)
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise UsageError(f"There is no file {place}.")
    if not is_file and not all(part.isidentifier() for part in place.split(".")):
        raise UsageError(f"Expected module:attribute or file.py:attribute, not {spec!r}.")
    _look_in(Path.cwd())
    try:
        return _import_file(Path(place).resolve()) if is_file else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise UsageError(f"There is no module {place!r} in this folder or installed.") from None
        raise UsageError(
            f"Importing {place} failed{_where(error)}: {type(error).__name__}: {error}"
        ) from error


def agents_in(module: ModuleType) -> dict[str, Agent]:
    """A module's agents, by variable name."""
    from .agent import Agent

    variables = getattr(module, "__dict__", {})
    return {name: value for name, value in variables.items() if issubclass(type(value), Agent)}


def _split(spec: str) -> tuple[str, str]:
    place, colon, attribute = spec.rpartition(":")
    return (place, attribute) if colon and not spec.endswith(".py") else (spec, "")


def _import_file(path: Path) -> ModuleType:
    """Under its natural name if that is free, so that a sibling which imports it gets the same agents."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    _look_in(path.parent)
    _look_in(root)
    parts = path.relative_to(root).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    if "." not in parts[0] and _is_found_in(root, parts[0]):
        return importlib.import_module(name)
    name = f"_swarm_app_{zlib.crc32(bytes(path)):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_found_in(root: Path, name: str) -> bool:
    spec = None if name == "__main__" else importlib.util.find_spec(name)
    origin = Path(spec.origin).resolve() if spec and spec.origin else None
    return origin in (root / f"{name}.py", root / name / "__init__.py")


def _look_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _where(error: BaseException) -> str:
    """The last line of a module's own body that ran."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""


def _choices(module: ModuleType) -> str:
    names = ", ".join(agents_in(module))
    return f" Its agents are: {names}." if names else ""


def load_context(spec: str) -> Callable[[Any], Any]:
    """A function from a conversation's id to context variables, from a JSON object or from what `spec` names."""
    if re.fullmatch(r'[^\s{\["\'][^{]*:[\w.]+', spec):
        found = load_attribute(spec)
        if not (callable(found) or isinstance(found, Mapping)):
            raise UsageError(f"--context must name a function or a dict, and {spec} is neither.")
    else:
        try:
            found = json.loads(spec)
        except ValueError as error:
            raise UsageError(f"--context is not valid JSON, nor FILE:NAME: {error}") from None
        if not isinstance(found, dict):
            raise UsageError("""--context must be a JSON object, such as '{"user": "Ada"}'.""")
    if not callable(found):
        return lambda conversation_id: found
    try:
        inspect.signature(found).bind(None)
    except TypeError:
        raise UsageError(
            f"--context {spec} must take one argument: the conversation's id, or None."
        ) from None
    return found  # type: ignore[no-any-return]
