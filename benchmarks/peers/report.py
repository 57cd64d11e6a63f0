"""The benchmark's figures as Markdown and as a chart. `results` is {workload: {contender: [sample]}}."""

import json
import os
import platform
import subprocess
from statistics import median

from .scenario import WORKLOADS

PEERS = {
    "agno": "agno",
    "openai_agents": "openai-agents",
    "pydantic_ai": "pydantic-ai",
    "langgraph_swarm": "langgraph-swarm",
}
CONTENDERS = {"swarm": "swarm", **PEERS, "create_loop": "hand-written loop", "httpx2": "bare httpx2"}


def figure(value):
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def with_spread(values):
    return f"{figure(median(values))} ({figure(min(values))}–{figure(max(values))})"


def table(head, rows):
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def medians(samples):
    return {name: median(sample["ms"] for sample in taken) for name, taken in samples.items()}


def cpu_cell(taken):
    return with_spread([sample["ms"] for sample in taken]) if taken else ""


def cpu_tables(results):
    """One for the workloads that all contenders take part in, and one for the others."""
    for by_few in (False, True):
        if chosen := {name: results[name] for name in results if bool(WORKLOADS[name].only) == by_few}:
            yield cpu_table(chosen)


def cpu_table(results):
    contenders = [name for name in CONTENDERS if any(name in samples for samples in results.values())]
    cpu = [medians(samples) for samples in results.values()]
    rows = [
        [CONTENDERS[name], *(cpu_cell(samples.get(name)) for samples in results.values())]
        for name in contenders
    ]
    if all("swarm" in ms and PEERS.keys() & ms for ms in cpu):
        ratios = [min(ms[peer] for peer in PEERS.keys() & ms) / ms["swarm"] for ms in cpu]
        rows.append(["**fastest peer / swarm**", *(f"**{ratio:.2f}x**" for ratio in ratios)])
        rows.append(["goal", *(f"{WORKLOADS[name].goal}x" for name in results)])
    if {"swarm", "create_loop"} <= set(contenders):
        rows.append(["hand-written loop / swarm", *(f"{ms['create_loop'] / ms['swarm']:.2f}x" for ms in cpu)])
    head = ["CPU ms for a conversation: median (least–most)", *results]
    if "crowd" in results:
        head.append("crowd's peak MB")
        peaks = [f"{results['crowd'][name][-1]['peak_mb']:.0f}" for name in contenders]
        rows = [[*row, peak] for row, peak in zip(rows, peaks + [""] * len(rows), strict=False)]
    return table(head, rows)


def starts_table(samples):
    base = median(samples["import openai"])
    rows = [[f"`{name}`", with_spread(ms), f"{median(ms) / base:.2f}"] for name, ms in samples.items()]
    return table(["A new process", "wall ms: median (least–most)", "share of `import openai`"], rows)


def setting(python, aiohttp):
    listing = subprocess.check_output(
        [python, "-m", "pip", "list", "--format=json", "--disable-pip-version-check"]
    )
    shown = {*PEERS.values(), "pydantic-ai-slim", "openai", "httpx2", "langgraph-checkpoint-sqlite"}
    versions = [f"{p['name']} {p['version']}" for p in json.loads(listing) if p["name"] in shown]
    interpreter = subprocess.check_output([python, "--version"], text=True).strip()
    machine = (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    )
    transport = "the SDK's aiohttp transport" if aiohttp else "their default transport"
    return f"{machine}; {interpreter}; {', '.join(versions)}. Async peers are on {transport}."


def chart(results):
    """A panel of bars for each workload, two panels to a row, each on its own scale from zero."""
    width, height = 440, 60 + 22 * len(next(iter(results.values())))
    parts = []
    for place, (workload, samples) in enumerate(results.items()):
        left, top = 16 + place % 2 * width, 62 + place // 2 * height
        title = f"{workload}: {WORKLOADS[workload].summary}"
        parts.append(f'<text x="{left}" y="{top}" font-weight="bold">{title}</text>')
        cpu = medians(samples)
        for row, name in enumerate(sorted(cpu, key=cpu.get)):
            y, length = top + 12 + 22 * row, 235 * cpu[name] / max(cpu.values())
            colour = "#d9730d" if name == "swarm" else "#5b7c99" if name in PEERS else "#c4c9ce"
            parts += [
                f'<text x="{left + 125}" y="{y + 13}" text-anchor="end">{CONTENDERS[name]}</text>',
                f'<rect x="{left + 133}" y="{y}" width="{length:.1f}" height="17" fill="{colour}"/>',
                f'<text x="{left + 139 + length:.1f}" y="{y + 13}">{figure(cpu[name])}</text>',
            ]
    size = f'width="{2 * width}" height="{30 + (len(results) + 1) // 2 * height}"'
    heading = "Client CPU for one conversation, in ms (median; less is better)"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
            f'<title>{heading}</title><rect {size} fill="#fff"/>',
            f'<text x="16" y="28" font-size="16">{heading}</text>',
            *parts,
            "</svg>\n",
        ]
    )
