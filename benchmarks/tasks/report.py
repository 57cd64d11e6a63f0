"""Results as text. `results` maps each contender to its rows by case id."""

import math
import statistics

from .cases import KINDS

Z = 1.96
LINE = 240


def wilson(right, total):
    """The 95% interval of a share."""
    centre = right + Z**2 / 2
    spread = Z * math.sqrt(right * (total - right) / total + Z**2 / 4)
    return max(0, (centre - spread) / (total + Z**2)), min(1, (centre + spread) / (total + Z**2))


def table(title, cases, results):
    heads = [*KINDS.values(), "All", "95% interval", "Calls in a right one", "All calls per right one"]
    lines = [[title, *heads], ["---"] + ["--:"] * len(heads)]
    for contender, found in results.items():
        done = [case for case in cases if case.id in found]
        if not done:
            continue
        rows = [found[case.id] for case in done]
        right = [row for row in rows if row["right"]]
        low, high = wilson(len(right), len(rows))
        lines.append(
            [
                contender if len(done) == len(cases) else f"{contender} ({len(cases) - len(done)} not run)",
                *(score([found[case.id] for case in done if case.kind == kind]) for kind in KINDS),
                f"{score(rows)} ({len(right) / len(rows):.0%})",
                f"{low:.0%} to {high:.0%}",
                calls_per(right, len(right)),
                calls_per(rows, len(right)),
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def score(rows):
    return f"{sum(row['right'] for row in rows)}/{len(rows)}"


def calls_per(rows, count):
    return f"{sum(row['calls'] for row in rows) / count:.1f}" if count else "-"


def setting(results):
    text = "One small model, SmolLM3-3B, at temperature 0; one attempt at each model-labelled conversation."
    events = [event for found in results.values() for row in found.values() for event in row["transcript"]]
    if seconds := [event["seconds"] for event in events if event["type"] == "model" and not event["cached"]]:
        text += f" The median of {len(seconds)} uncached calls took {statistics.median(seconds):.1f} s."
    return text


def failures(results):
    for contender, found in results.items():
        for row in found.values():
            if not row["right"]:
                faults = "; ".join(map(one_line, row["faults"]))
                lines = (f"  {event_line(event)}" for event in row["transcript"])
                yield "\n".join([f"{contender} {row['case']}: {faults}", *lines])


def event_line(event):
    text = one_line(event["text"])
    if event["type"] == "model":
        calls = [f"{call['name']}({call['arguments'][1:-1]})" for call in event["calls"]]
        return f"  {event['agent']}: {' '.join(filter(None, [text, *calls]))}"
    if event["type"] == "tool":
        return f"    {event['name']} -> {text}"
    return f"{event['type']}: {text}"


def one_line(text):
    text = " ".join(text.split())
    return text if len(text) <= LINE else f"{text[: LINE // 2]} ... {text[-LINE // 2 :]}"
