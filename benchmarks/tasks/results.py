"""One JSON Lines file for each contender. Held-out cases have their own folder, so that none is seen by chance."""

import json


def path(folder, contender, held_out):
    return (folder / "held-out" if held_out else folder) / f"{contender}.jsonl"


def read(folder, contender, cases):
    """The results that there are for `cases`, by id."""
    files = {path(folder, contender, case.held_out) for case in cases}
    found = {row["case"]: row for file in files for row in rows(file)}
    return {case.id: found[case.id] for case in cases if case.id in found}


def add(folder, contender, case, row):
    file = path(folder, contender, case.held_out)
    write(file, [*rows(file), row])


def forget(folder, contender, cases):
    ids = {case.id for case in cases}
    for file in {path(folder, contender, case.held_out) for case in cases}:
        write(file, [row for row in rows(file) if row["case"] not in ids])


def rows(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def write(file, kept):
    """Whole or not at all, so that a run can be killed at any time."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    partial.write_text("".join(json.dumps(row) + "\n" for row in kept))
    partial.replace(file)
