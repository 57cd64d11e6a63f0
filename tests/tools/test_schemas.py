"""Functions to JSON schemas."""

import datetime
import enum
import functools
import gc
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

from swarm import Agent, CallId, tool
from swarm.errors import UsageError
from swarm.tools import function as functions
from swarm.tools.toolbox import toolbox
from swarm.util import function_to_json

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
CITY = {"type": "object", "properties": {"city": STRING}, "required": ["city"]}


class Stop(BaseModel):
    city: str


class Node(BaseModel):
    kids: list["Node"]


@dataclass
class Place:
    city: str


class Row(TypedDict):
    city: str
    size: NotRequired[int]


class Size(enum.Enum):
    SMALL, LARGE = "s", "l"


def described(function):
    return function_to_json(function)["function"]


def properties(function):
    return described(function)["parameters"]["properties"]


@pytest.mark.parametrize(
    ("annotation", "schema"),
    [
        (list[int], {"type": "array", "items": INTEGER}),
        (list, {"type": "array", "items": {}}),
        (tuple[int, str], {"type": "array", "prefixItems": [INTEGER, STRING], "items": {}, "minItems": 2, "maxItems": 2}),
        (int | None, {"anyOf": [INTEGER, {"type": "null"}]}),
        (Literal["add", "drop"], {"enum": ["add", "drop"], "type": "string"}),
        (Size, {"enum": ["s", "l"], "type": "string"}),
        (datetime.date, {"type": "string", "format": "date"}),
        (Annotated[int, Field(ge=1, description="How many")], INTEGER | {"minimum": 1, "description": "How many"}),
        (Annotated[str, "words to match"], STRING | {"description": "words to match"}),
        (dict[str, Any], {"type": "object"}),
        (list[Stop], {"type": "array", "items": CITY}),
        (Place, CITY),
        (Row, CITY | {"properties": {"city": STRING, "size": INTEGER}}),
        ("list[Stop]", {"type": "array", "items": CITY}),
    ],
)  # fmt: skip
def test_annotations_become_real_schemas(annotation, schema):
    def it(value): ...

    it.__annotations__["value"] = annotation
    assert properties(it) == {"value": schema}


def test_only_recursive_models_keep_definitions():
    def it(tree: Node, stop: Stop): ...

    parameters = described(it)["parameters"]
    assert list(parameters["$defs"]) == ["Node"]
    assert jsonschema_rs.is_valid(parameters, {"tree": {"kids": [{"kids": []}]}, "stop": {"city": "Oslo"}})
    assert not jsonschema_rs.is_valid(parameters, {"tree": {"kids": [{"kids": 1}]}, "stop": {"city": "Oslo"}})


def test_a_type_that_cannot_be_described_warns_by_name():
    def it(handle: functools.partial, count: int): ...

    with pytest.warns(UserWarning, match="'handle' of tool 'it'"):
        assert properties(it) == {"handle": STRING, "count": INTEGER}


def test_the_hidden_parameters_annotation_is_never_resolved(recwarn):
    def it(n: "int", context_variables: "OnlyForTyping", key: "CallId"): ...  # noqa: F821

    assert (properties(it), list(recwarn)) == ({"n": INTEGER}, [])


def test_variadics_are_left_out():
    def note(meta: dict, *args, **extra): ...

    assert described(note)["parameters"] == {
        "type": "object",
        "properties": {"meta": {"type": "object"}},
        "required": ["meta"],
    }


def test_parameters_named_like_keywords_survive():
    class Post(BaseModel):
        title: str = "x"

    def post(title: str, inner: Post, default: int = 0): ...

    inner = {"type": "object", "properties": {"title": STRING}}
    assert properties(post) == {"title": STRING, "inner": inner, "default": INTEGER}


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    q (str): Words\n        to match.\n\nReturns:\n    Ids.",
        "Parameters\n----------\nq : str\n    Words to match.\n\nReturns\n-------\nlist\n    Ids.",
        ":param q: Words to match.\n:returns: Ids.",
        "@param {string} q - Words to match.\n@returns {string} - Ids.",
        "@param q: Words to match.",
    ],
)
def test_argument_text_moves_to_its_property(sections):
    def find(q): ...

    find.__doc__ = f"Find items.\n\n{'Long. ' * 250}End.\n\n{sections}".replace("\n", "\n    ")
    assert described(find)["description"] == f"Find items.\n\n{'Long. ' * 250}End."
    assert properties(find)["q"]["description"] == "Words to match."


@pytest.mark.parametrize(
    "section", ["Args:\n    q: Words.", ":param q: Words.", "Parameters\n----------\nq : str\n    Words."]
)
def test_a_rule_after_the_sections_is_kept(section):
    def find(q): ...

    find.__doc__ = f"Find.\n\n{section}\n\nNever call this twice."
    assert described(find)["description"] == "Find.\n\nNever call this twice."
    assert properties(find)["q"]["description"] == "Words."


def test_every_kind_of_callable_has_its_name_and_text():
    def fetch(url: str, token: str):
        """Fetch."""

    class Lookup:
        """Look up."""

        def __call__(self, key: int): ...

        async def method(self, key: int):
            """Method."""

    def größe(): ...

    sources = [functools.partial(fetch, token="t"), Lookup(), Lookup().method, lambda: 1, lambda: 2, größe]
    tools = toolbox(Agent(functions=[*sources, {"name": "js", "fn": fetch}, tool("own", "Own.")(fetch)]))
    shown = {name: each.schema["function"] for name, each in tools.items()}
    assert [
        (name[:12], each["description"], list(each["parameters"]["properties"]))
        for name, each in shown.items()
    ] == [
        ("fetch", "Fetch.", ["url"]),
        ("Lookup", "Look up.", ["key"]),
        ("method", "Method.", ["key"]),
        ("unnamed_tool", "", []),
        ("unnamed_tool", "", []),
        (next(name for name in shown if name.startswith("gr_e_"))[:12], "", []),
        ("js", "Fetch.", ["url", "token"]),
        ("own", "Own.", ["url", "token"]),
    ]
    assert fetch.__name__ == "fetch" and described(fetch)["name"] == "fetch"


def test_one_function_twice_is_one_tool():
    assert list(toolbox(Agent(functions=[described, described]))) == ["described"]


def test_a_tool_is_compiled_once_and_forgotten_with_its_function():
    def it(n: int): ...

    key, agent = id(it), Agent(functions=[it])
    assert toolbox(agent)["it"].schema is toolbox(agent)["it"].schema
    del it, agent
    gc.collect()
    assert key not in functions._compiled


def test_wrapping_a_tool_keeps_its_need_for_approval():
    class Bank:
        @tool(approval=True)
        def pay(self, amount: int): ...

    pay = Bank().pay
    wrapped = [
        pay,
        functools.partial(pay, amount=1),
        functools.wraps(pay)(lambda **_: 1),
        tool(pay, name="other"),
    ]
    assert [next(iter(toolbox(Agent(functions=[each])).values())).approval for each in wrapped] == [True] * 4


def test_a_blocking_tool_cannot_have_a_timeout():
    with pytest.raises(UsageError, match="cannot be stopped"):
        tool(timeout=1)(described)


@pytest.mark.parametrize(
    "names", [("Tech Help", "tech-help"), ("販売", "返金"), ("x" * 90, "x" * 91), ("!", "?")]
)
def test_handoff_names_are_legal_unique_and_stable(names):
    targets = [Agent(name=name) for name in names]
    forward, backward = (
        {name: each.handoff.name for name, each in toolbox(Agent(handoffs=order)).items()}
        for order in (targets, targets[::-1])
    )
    assert forward == backward and sorted(forward.values()) == sorted(names)
    assert all(name.isascii() and len(name) <= 64 and name.startswith("transfer_to") for name in forward)


@pytest.mark.parametrize(
    "rest",
    [
        "Args:\n    order: Id.\nIMPORTANT: never above $100.",
        "Args:\n    order: Id.\n    IMPORTANT: never above $100.",
        "Args:\n    order: Id.\n\norder is never above $100.",
        "Args:\n    order: Id.\nNote:\n    First.\n\n    And never above $100.",
        "Args:\norder: never above $100.",
        "Args:\n    never above $100.",
        "Args:\n    never above $100.\n\nReturns:\n    Text.",
        "Parameters\n----------\norder, other : int\n    Is never above $100.",
    ],
)
def test_no_prose_is_lost(rest):
    def refund(order, other): ...

    refund.__doc__ = f"Refund.\n\n{rest}"
    assert "never above $100." in str(described(refund))


def test_a_default_inside_annotated_makes_a_parameter_optional():
    def it(size: Annotated[int, Field(default=3)], count: Annotated[int, Field(gt=0)]): ...

    assert described(it)["parameters"]["required"] == ["count"]
