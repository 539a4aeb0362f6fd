"""Prints the tables of docs/performance.md: every interface beside ccusage, in one run.

    python benchmarks/run.py [--folder KEEP_HERE] [--logs 3gb real] [--parts commands pages ingest] [--repeats 3]

It needs npm, Chromium, the `test` extra, and the shared data beside the checkout.
"""

import argparse
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import ingest
import pages
from datasets import DATASETS, logs_of
from measuring import Measured, measure, scratch_homes

CCUSAGE = "ccusage@20.0.24"
CTXBILL = [str(Path(sys.executable).with_name("ctxbill"))]
FIRST = [*CTXBILL, "report", "--by", "day"]
LATER = {
    **{
        words: [*CTXBILL, *words.split()]
        for words in (
            *("report --by day", "report --by server", "report --by owner", "servers", "sessions", "breaks", "context"),
            *("chargeback", "doctor"),
        )
    },
    "headline": CTXBILL,
    "export csv": [*CTXBILL, "export", "csv", "-"],
    "Python: `open().report()`": [sys.executable, "-c", "import ctxbill; ctxbill.open().report()"],
}
# Two processes that decode every line and keep nothing: the least that a reader in Python could take.
DECODE = """
import multiprocessing, pathlib, sys, msgspec
def decode(path):
    with path.open("rb") as file:
        for line in file:
            try: msgspec.json.decode(line)
            except ValueError: pass
multiprocessing.get_context("fork").Pool(2).map(decode, list(pathlib.Path(sys.argv[1]).rglob("*.jsonl")))
"""


def ccusage(folder: Path, client: str) -> list[str]:
    """The native program, without its launcher."""
    if not (folder / "ccusage").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", folder / "ccusage", CCUSAGE], check=True)
    [program] = (folder / "ccusage").glob("node_modules/@ccusage/*/bin/ccusage")
    program.chmod(0o755)
    calculated = ["--mode", "calculate"] * (client == "claude")
    return [str(program), client, "daily", "--offline", "--json", "--timezone", "UTC", *calculated]


def time_commands(name: str, folder: Path, repeats: int) -> dict[str, Measured]:
    """The median of each. Commands take turns, so that a slow spell of the machine meets them all."""
    logs, home = logs_of(name, folder), folder / "homes" / name
    environment = scratch_homes(home, logs)
    commands = {
        "ccusage": ccusage(folder, DATASETS[name][0]),
        "bare decode": [sys.executable, "-c", DECODE, str(logs)],
        "`import duckdb`": [sys.executable, "-c", "import duckdb"],
        "first report": FIRST,
        "simulate": [*CTXBILL, "simulate", "--tool-search", "off"],
        "simulate again": [*CTXBILL, "simulate", "--compact-at", "200k"],
        "advise": [*CTXBILL, "advise"],
        **LATER,
        "report after a log changed": FIRST,
    }

    def run(label: str) -> Measured:
        if label in ("simulate", "advise"):
            shutil.rmtree(home / "memos", ignore_errors=True)
        if label == "report after a log changed":
            max(logs.rglob("*.jsonl"), key=lambda log: log.stat().st_size).touch()
        return measure(commands[label], environment)

    home.mkdir(parents=True, exist_ok=True)
    measure(commands["ccusage"], environment)  # the logs are then in the page cache for everyone
    rounds = []
    for _ in range(repeats):
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        rounds.append({label: run(label) for label in commands})
    return {label: Measured(*map(median, zip(*(one[label] for one in rounds), strict=True))) for label in commands}


def print_commands(timed: dict[str, dict[str, Measured]]) -> None:
    print(f"\n| Seconds (times ccusage) | {' | '.join(timed)} |\n|---{'|--:' * len(timed)}|")
    for label in next(iter(timed.values())):
        cells = [f"{t[label].seconds:.2f} ({t[label].seconds / t['ccusage'].seconds:.2f})" for t in timed.values()]
        print(f"| {label} | {' | '.join(cells)} |")
    for label in ("first report", "advise"):
        print(f"| Peak MB, {label} | {' | '.join(f'{t[label].peak_mb:,.0f}' for t in timed.values())} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, help="keep the logs here, and use those that it already has")
    parser.add_argument("--logs", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--parts", nargs="+", default=["commands", "pages", "ingest"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        print(f"Python {platform.python_version()} on {platform.machine()}, {CCUSAGE}")
        if "commands" in options.parts:
            print_commands({name: time_commands(name, folder, options.repeats) for name in options.logs})
        if "pages" in options.parts:
            pages.print_times({name: _with_peer(name, folder) for name in options.logs})
        if "ingest" in options.parts:
            ingest.print_rate(folder)


def _with_peer(name: str, folder: Path) -> tuple[dict[str, float], float]:
    environment, client = scratch_homes(folder / "homes" / name, logs_of(name, folder)), DATASETS[name][0]
    measure(FIRST, environment)
    return pages.time_pages(environment)[0], measure(ccusage(folder, client), environment).seconds


if __name__ == "__main__":
    main()
