"""The ways that programs write handoffs. Each case is a small module whose `tool` is searched."""

import sys
import textwrap
from functools import wraps
from types import ModuleType

import pytest

from swarm import Agent, tool
from swarm.graph import reachable, referred_agents

PRELUDE = """
import collections, dataclasses, functools, json, logging, types
import swarm
from swarm import Agent, Result
a, b, c = Agent(name="a"), Agent(name="b"), Agent(name="c")
TABLE = {"a": a, "b": b}
def logged(f):
    def wrapper(*args, **kwargs): return f(*args, **kwargs)
    return wrapper
"""
TEAM = """
class Team:
    def __init__(self): self.first, self.second = a, b
"""

CASES = {
    "a global": ("def tool(): return a", "a"),
    "a global defined later": ("def tool(): return late\nlate = Agent(name='z')", "z"),
    "a result": ("def tool(): return Result(value='x', agent=a)", "a"),
    "a ready result": ("GO = Result(agent=b)\ndef tool(): return GO", "b"),
    "a branch": ("def tool(x): return a if x else b", "ab"),
    "async": ("async def tool(): return a", "a"),
    "a lambda's default": ("tool = [lambda to=each: to for each in (a, b)][1]", "b"),
    "a keyword default": ("def tool(*, to=b): return to", "b"),
    "closures that share code": ("def make(to):\n def f(): return to\n return f\nmake(a); tool = make(b)", "b"),
    "a partial": ("def go(to): return to\ntool = functools.partial(go, to=c)", "c"),
    "Swarm.js's dict": ("tool = {'name': 'go', 'fn': lambda: a}", "a"),
    "a delegate": ("tool = b.as_tool()", "b"),
    "@tool": ("@swarm.tool(approval=True)\ndef tool(): return a", "a"),
    "a decorator without wraps": ("@logged\ndef tool(): return a", "a"),
    "a library's decorator": ("@functools.lru_cache\ndef tool(): return a", "a"),
    "a helper": ("def pick(): return b\ndef tool(): return pick()", "b"),
    "recursion": ("def tool(n): return tool(n - 1) if n else a", "a"),
    "a nested function": ("def tool():\n def inner(): return c\n return inner()", "c"),
    "a constant key": ("def tool(): return TABLE['b']", "b"),
    "a constant key by get": ("def tool(): return TABLE.get('a')", "a"),
    "nested constant keys": ("T = {'x': TABLE, 'y': c}\ndef tool(): return T['x']['a']", "a"),
    "a computed key": ("def tool(name): return TABLE[name]", "ab"),
    "a computed key after a constant": ("T = {'x': TABLE, 'y': c}\ndef tool(n): return T['x'][n]", "ab"),
    "a key with a fallback": ("def tool(name): return TABLE.get(name, TABLE['a'])", "ab"),
    "one of two keys": ("def tool(x): return TABLE['a' if x else 'b']", "ab"),
    "a search in a list": ("ALL = [a, c]\ndef tool(n): return next(x for x in ALL if x.name == n)", "ac"),
    "a table of functions": ("T = {'x': lambda: a, 'y': lambda: c}\ndef tool(n): return T[n]()", "ac"),
    "a table of records": ("T = [{'agent': a}, {'agent': b}]\ndef tool(n): return T[n]['agent']", "ab"),
    "beside big data": ("tool = functools.partial(lambda rows, to: to, list(range(5000)), a)", "a"),
    "a read-only table": ("T = types.MappingProxyType(TABLE)\ndef tool(n): return T.get(n)", "ab"),
    "a defaultdict": ("T = collections.defaultdict(lambda: c, TABLE)\ndef tool(n): return T[n]", "abc"),
    "a queue": ("Q = collections.deque([a, b])\ndef tool(): return Q.popleft()", "ab"),
    "globals()": ("def tool(name): return globals()[name]", "abc"),
    "a namespace": ("N = types.SimpleNamespace(x=a, y=b)\ndef tool(): return N.y", "b"),
    "an alias": ("N = types.SimpleNamespace(x=a, y=b)\ndef tool():\n n = N\n return n.x", "a"),
    "a copy": ("def tool(): return a.model_copy(update={'model': 'big'})", "a"),
    "a method": (TEAM + "    def go(self): return self.second\ntool = Team().go", "b"),
    "a decorated method": (TEAM + "    @logged\n    def go(self): return self.first\ntool = Team().go", "a"),
    "a method's helper": (
        TEAM + "    def pick(self): return self.first\n    def go(self): return self.pick()\ntool = Team().go",
        "a",
    ),
    "a property": (TEAM + "    @property\n    def p(self): return self.second\nt = Team()\ntool = lambda: t.p", "b"),
    "a callable object": (TEAM + "    def __call__(self): return self.first\ntool = Team()", "a"),
    "getattr": (TEAM + "    def go(self, n): return getattr(self, n)\ntool = Team().go", "ab"),
    "a getter's result": (TEAM + "t = Team()\ndef team(): return t\ndef tool(): return team().second", "b"),
    "a registry": ("class R:\n def get(self, n): return self.all[n]\nr = R(); r.all = TABLE\ntool = lambda n: r.get(n)", "ab"),
    "a registry and a constant": (
        "class R:\n def get(self, n): return self.all[n]\nr = R(); r.all = TABLE\ntool = lambda: r.get('a')",
        "ab",
    ),
    "a class method": ("class T:\n to = c\n @classmethod\n def go(cls): return cls.to\ntool = lambda: T.go()", "c"),
    "a static method": ("class T:\n @staticmethod\n def go(): return b\ntool = lambda: T.go()", "b"),
    "slots": ("@dataclasses.dataclass(slots=True)\nclass T:\n to: object\nt = T(c)\ntool = lambda: t.to", "c"),
    "a subclass's field": (
        "class Desk(Agent):\n peer: Agent\n def go(self): return self.peer\ntool = Desk(peer=a).go",
        "a",
    ),
    "a subclass's private field": (
        "class Desk(Agent):\n _peer: Agent\n def go(self): return self._peer\nd = Desk(); d._peer = b; tool = d.go",
        "b",
    ),
    "an import inside": ("def tool():\n from app.desks import far\n return far", "f"),
    "a relative import inside": ("def tool():\n from .desks import far as x\n return x", "f"),
    "a module imported inside": ("def tool():\n import app.desks\n return app.desks.far", "f"),
    "a module from its package": ("def tool():\n from . import desks\n return desks.far", "f"),
    "no agent": ("def tool(x): return json.dumps(logging.getLogger(x).name)", ""),
    "only an agent's name": ("def tool(): return f'Ask {a.name}'", ""),
    "an attribute that is named like a global": ("def tool(order): return order.a", ""),
    "a schema": ("tool = {'type': 'function', 'function': {'name': 'f'}}", ""),
}  # fmt: skip


@pytest.fixture
def define(monkeypatch):
    package, desks = ModuleType("app"), ModuleType("app.desks")
    package.desks, desks.far, desks.other = desks, Agent(name="f"), Agent(name="o")
    monkeypatch.setitem(sys.modules, "app", package)
    monkeypatch.setitem(sys.modules, "app.desks", desks)

    def run(source, file="app.py"):
        scope = {"__name__": "app", "__package__": "app"}
        exec(compile(PRELUDE + textwrap.dedent(source), file, "exec"), scope)
        return scope

    return run


def names(tool):
    return "".join(sorted(agent.name for agent in referred_agents(tool)))


@pytest.mark.parametrize(("source", "expected"), CASES.values(), ids=CASES)
def test_finds_the_agents_behind(define, source, expected):
    assert names(define(source)["tool"]) == expected


def test_an_installed_app_is_searched_too(define):
    scope = define("def pick(): return b\n@logged\ndef tool(): return pick()", "/env/site-packages/app.py")
    assert names(scope["tool"]) == "b"


def test_nothing_is_run_or_imported(define):
    scope = define("""
        ran = []
        class Lazy:
            def __getattribute__(self, name): ran.append(name)
            def __getitem__(self, key): ran.append(key)
            def __iter__(self): ran.append("iter")
            def __eq__(self, other): ran.append("eq")
            def __bool__(self): ran.append("bool")
            def method(self): return self.x
        class Costly:
            @property
            def value(self): ran.append("property")
        lazy, costly, both = Lazy(), Costly(), [Lazy()]
        def tool():
            import this
            ran.append("tool")
            return lazy.x, lazy["k"], lazy, lazy.method(), costly.value, both, a
    """)
    assert names(scope["tool"]) == "a"
    assert scope["ran"] == [] and "this" not in sys.modules


def test_a_target_that_changes_is_seen(define):
    scope = define("def tool(): return a")
    assert names(scope["tool"]) == "a"
    scope["a"] = scope["b"]
    assert names(scope["tool"]) == "b"


def test_a_big_table_of_agents_is_read_whole_and_big_data_is_not(define):
    scope = define("""
        MANY = {n: {"about": "text", "agent": Agent(name=str(n))} for n in range(2000)}
        ROWS = [[{"n": n} for n in range(100)] for _ in range(100)] + [c]
        ROWS.append(ROWS)
        def tool(n): return ROWS[n], MANY[n]["agent"]
    """)
    assert [agent.name for agent in referred_agents(scope["tool"])] == [str(n) for n in range(2000)]


def test_reach_goes_through_handoffs_delegates_and_code_and_ends_in_cycles():
    last = Agent(name="Last", functions=[lambda: first])
    helper = Agent(name="Helper", functions=[lambda: last])
    first = Agent(name="First", handoffs=[Agent(name="Second", functions=[helper.as_tool()])])
    assert [agent.name for agent in reachable([first, first])] == ["First", "Second", "Helper", "Last"]


@pytest.mark.parametrize("wrap", [lambda f: f, tool, lambda f: wraps(f)(lambda to: None)])
def test_a_factorys_tools_are_told_apart_by_what_they_hold(wrap):
    def router(name, table, fallback=None):
        return Agent(name=name, functions=[wrap(lambda to, other=fallback: table.get(to, other) or name)])

    shared, own = {}, {"x": Agent(name="Own")}
    shared.update(a=router("A", shared), b=router("B", own), c=router("C", shared, Agent(name="Fallback")))
    assert [agent.name for agent in reachable([shared["a"]])] == ["A", "B", "C", "Own", "Fallback"]
    assert [agent.name for agent in referred_agents(shared["c"].functions[0])] == ["A", "B", "C", "Fallback"]
    shared["b"] = Agent(name="New")
    assert [agent.name for agent in reachable([shared["a"]])] == ["A", "New", "C", "Fallback"]
