"""Whatever a file holds, it gives a UsageError that names it, or cases that can be played and reported."""

import json
import os
import random

import pytest
import yaml

from examples.support import triage
from swarm.errors import UsageError
from swarm.evals import Case, describe, evaluate, formats, load_cases, to_json, to_junit
from swarm.evals.baseline import load_report
from swarm.reports import eval_html
from swarm.testing import ScriptedClient, call

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
CALL = {"id": "1", "type": "function", "function": {"name": "list_products", "arguments": "{}"}}
CASES = [
    {"name": "a", "input": "Hi", "tool": "transfer_to_sales", "arguments": {"reason": "x"}, "matches": "a+"},
    {
        "turns": ["Hi", {"input": "Buy", "path": ["Triage", "Sales"]}],
        "context": {"n": [1]},
        "output": {"a": 1},
    },
    {
        "conversation": [
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
            {"role": "tool", "content": "[]", "tool_call_id": "1"},
            {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        ],
        "tool_results": {"transfer_to_sales": {"Result": {"agent": "Sales"}}},
        "calls": {"place_order": {"quantity": 2}},
    },
]
VALUES = [
    None,
    True,
    0,
    1.5,
    float("nan"),
    10**30,
    "",
    "x",
    "\ud800",
    "\0\x1b[2J",
    "a{99999999999}",
    [],
    {},
    [[]],
    [1],
]
VALUES += [{"a": None}, {1: 2}, {"\ud800": "\ud800"}, "(" * 600, ".", "a:", "\0:f"]
KEYS = [
    *Case.model_fields,
    "role",
    "content",
    "text",
    "tool_calls",
    "sender",
    "images",
    "Result",
    "ToolError",
    "\ud800",
]
PIECES = [
    *"[]{}:,;\"'\n\r\t\0#-?|\\\ufeff\x85",
    "&a ",
    "*a",
    "<<: ",
    "\\ud800",
    "\\UFFFFFFFF",
    "9" * 5000,
    "---\n",
]
PIECES += [f"!!{tag} " for tag in ("bool", "int", "timestamp", "set", "binary", "omap", "str")]


def table(cases):
    cases = [case for case in cases if isinstance(case, dict)]
    columns = list(dict.fromkeys(key for case in cases for key in case))
    rows = [columns, *([case.get(key, "") for key in columns] for case in cases)]
    cells = [[each if isinstance(each, str) else json.dumps(each) for each in row] for row in rows]
    return "\n".join(",".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in cells)


WRITERS = {
    "yaml": lambda cases: yaml.safe_dump({"cases": cases}, sort_keys=False),
    "json": json.dumps,
    "jsonl": lambda cases: "\n".join(map(json.dumps, cases)),
    "csv": table,
}


def containers(value):
    if value and isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def mutant(chance, write):
    cases = json.loads(json.dumps([chance.choice(CASES)]))
    if chance.random() < 0.3:
        text = write(cases)
        at = chance.choice([at for at, each in enumerate(text) if not each.isalpha()]) + 1
        return text[:at] + chance.choice(PIECES) + text[at + chance.randrange(3) :]
    inner = chance.choice(list(containers(cases)))
    keys = chance.choice([[*inner], KEYS]) if isinstance(inner, dict) else range(len(inner))
    key = chance.choice(keys)
    inner[key] = chance.choice(VALUES)
    if chance.random() < 0.1:
        del inner[key]
    return write(cases)


@pytest.mark.parametrize("ending", WRITERS)
def test_a_damaged_file_is_refused_or_sound(ending, tmp_path):
    chance, path, played = random.Random(ending), tmp_path / f"cases.{ending}", 0
    for _ in range(ROUNDS):
        path.write_bytes(mutant(chance, WRITERS[ending]).encode(errors="surrogatepass"))
        try:
            model = ScriptedClient(call("transfer_to_sales"), "a", "b")
            report = evaluate(path, triage, client=model, concurrency=1)
        except UsageError as error:
            assert path.name in str(error) and len(str(error)) < 20_000, path.read_bytes()
            continue
        played += 1
        assert not report.summary.counts["error"], (path.read_bytes(), describe(report))
        (tmp_path / "report.json").write_text(to_json(report), "utf-8")
        assert len(load_report(tmp_path / "report.json").cases) == len(report.cases)
        for render in (describe, to_junit, eval_html):
            assert render(report).encode()
    assert played


def bomb(first, next_of):
    levels = [f"a{at}: &a{at} {next_of.format(', '.join([f'*a{at - 1}'] * 9))}" for at in range(1, 12)]
    return f"- {{input: a, tool: f, context: {{a0: &a0 {first}, {', '.join(levels)}}}}}"


SHARED = {"context": dict.fromkeys(map(str, range(20_000))), "cases": [{"input": "a", "tool": "f"}] * 20_000}
TOO_MUCH = {
    "aliases.yaml": (bomb("[x]", "[{}]"), "over 2,000,000 values"),
    "merges.yaml": (bomb("{x: 1}", "{{<<: [{}]}}"), "over 2,000,000 values"),
    "keys.yaml": (bomb("[x]", "{{[{}]: 1}}"), "a key must be text"),
    "text.yaml": (f"- {{input: &a {'x' * 20_000}, contains: [{'*a, ' * 2000}]}}", "32 MiB of text"),
    "circle.yaml": ("- &a {input: a, tool: f, context: {a: *a}}", "hold themselves"),
    "shared.json": (json.dumps(SHARED), "over 2,000,000 values"),
    "long.yaml": ("[" + "1," * 2_000_000 + "]", "over 4,000,000 characters"),
    "long.csv": ("input\n" + "a\n" * 100_001, "over 100,000 cases"),
    "deep.yaml": ("[" * 100_000, "over 50 deep"),
    "deep.json": ("[" * 100_000, "over 50 deep"),
    "deep.jsonl": ("[" * 60 + "]" * 60, "line 1: values are nested over 50 deep"),
    "deep.csv": ("input,output\na," + "[" * 100_000, "over 50 deep"),
    "wide.csv": ("input,tool\n" + "a" * 200_000 + ",f", "row 2: a cell is over 131,072 characters"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much_is_refused_with_the_limit(name, tmp_path):
    text, complaint = TOO_MUCH[name]
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=f"{name}.*{complaint}"):
        load_cases(tmp_path / name)


def test_reading_stops_after_twenty_complaints():
    rows = iter([{"input": "a", "agnet": "A"}] * 100)
    with pytest.raises(UsageError, match=r"case 20: .*\nand more$"):
        load_cases(rows)
    assert len(list(rows)) > 70


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "a.yaml", "wb") as file:
        file.truncate(formats.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="over 32 MiB"):
        load_cases(tmp_path / "a.yaml")
