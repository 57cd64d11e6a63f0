"""Writes the files beside it. It needs pandas, which the tests do not."""

import json
from pathlib import Path

import pandas
import yaml

HERE = Path(__file__).parent
ARGUMENTS = {"id": "A", "n": 2, "ok": True, "x": None}
frame = pandas.DataFrame(
    [
        {"id": 1, "name": 1, "input": "Refund", "tool": "refund", "arguments": ARGUMENTS, "notes": "a/b"},
        {"id": 2, "input": "Café?", "contains": ["it's", "b"], "path": ["A", "B"], "context": {"vip": True}},
        {"id": 3, "name": 3, "input": "Bye", "tool": "none", "not_contains": 89},
        {"id": 4, "turns": ["Hi", {"input": "Buy", "agent": "B"}], "not_contains": 4.5},
    ]
)
frame.to_csv(HERE / "table.csv")
frame.reset_index().to_csv(HERE / "table_nan.tsv", sep="\t", na_rep="NaN")
(HERE / "table.yaml").write_text(yaml.safe_dump(frame.to_dict("records")))
(HERE / "table_columns.yaml").write_text(yaml.safe_dump(frame.to_dict("list")))
(HERE / "table_nan.json").write_text(json.dumps(frame.to_dict("records")))

no_null_tool = {"tool": ""}
frame.fillna(no_null_tool).to_json(HERE / "table.jsonl", orient="records", lines=True)
for orient in ("records", "columns", "index", "split", "table"):
    frame.fillna(no_null_tool).to_json(HERE / f"table_{orient}.json", orient=orient)
read_back = pandas.read_csv(HERE / "table.csv")
read_back.to_csv(HERE / "table_read_back.csv")
read_back.fillna(no_null_tool).to_json(HERE / "table_read_back.jsonl", orient="records", lines=True)
