"""Runs the `tpch` example beside its peers, checks that all agree, and prints a Markdown table.

A ratio is our speed over the peer's. Run it under `benches/with-peers.sh`.
"""

import argparse
import csv
import dataclasses
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from decimal import Decimal, InvalidOperation
from pathlib import Path

from engines import COLUMNS, ENGINES, SQL, THREADS

# The means of query 1. DataFusion cuts them to six places.
INEXACT = {1: {6, 7, 8}}


@dataclasses.dataclass
class Run:
    millis: float
    peak_mib: float
    rows: list[list[str]]


def run(command: list[str]) -> Run:
    """Times a whole process, unless it prints its own seconds to standard error."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        out.seek(0)
        errors.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed: {errors.read()}")
        seconds = float(errors.read() or seconds)
        return Run(1000 * seconds, usage.ru_maxrss / 1024, list(csv.reader(out)))


def cells_agree(ours: str, theirs: str, is_exact: bool) -> bool:
    try:
        if is_exact:
            return Decimal(ours) == Decimal(theirs)
        return math.isclose(float(ours), float(theirs), abs_tol=1e-6)
    except InvalidOperation:
        return ours == theirs


def agree(query: int, ours: list[list[str]], theirs: list[list[str]]) -> bool:
    return [len(row) for row in ours] == [len(row) for row in theirs] and all(
        cells_agree(cell, other[column], column not in INEXACT.get(query, ()))
        for row, other in zip(ours, theirs, strict=True)
        for column, cell in enumerate(row)
    )


def generated(data: Path, form: str, scale: str) -> Path:
    folder, unfinished = data / f"tpch-{scale}-{form}", data / "tpch-unfinished"
    if not folder.exists():
        program = Path(sys.executable).with_name("tpchgen-cli")
        flags = ["--scale-factor", scale, "--tables", ",".join(COLUMNS), "--output-dir"]
        subprocess.run([program, form, *flags, unfinished], check=True)
        unfinished.rename(folder)
    return folder


def compare(options: argparse.Namespace, form: str) -> None:
    folder, peers = str(generated(options.data, form, options.scale)), options.peers
    flags = ["--threads", str(THREADS), *(["--memory", options.memory] if options.memory else [])]
    script = str(Path(__file__).with_name("engines.py"))
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for query in SQL:
        ours, theirs = [], {peer: list[float]() for peer in peers}
        for _ in range(options.rounds):
            ours.append(run([options.program, *flags, "--query", str(query), folder]))
            for peer in peers:
                other = run([sys.executable, script, peer, str(query), folder])
                if not other.rows or not agree(query, ours[-1].rows[1:], other.rows):
                    sys.exit(f"query {query} on {form}: our result differs from that of {peer}")
                theirs[peer].append(other.millis)
        millis = statistics.median(it.millis for it in ours)
        for peer in peers:
            ratios[peer].append(statistics.median(theirs[peer]) / millis)
        cells = " | ".join(f"{ratios[peer][-1]:.2f}" for peer in peers)
        peak = max(it.peak_mib for it in ours)
        print(f"| {form} | {query} | {millis:.0f} | {peak:.0f} | {cells} |", flush=True)
    means = " | ".join(f"{statistics.geometric_mean(ratios[peer]):.2f}" for peer in peers)
    print(f"| {form} | Geometric mean | | | {means} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="target/release/examples/tpch")
    parser.add_argument("--data", type=Path, default=Path("benches/data"), help="kept for reruns")
    parser.add_argument("--scale", default="1")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--memory", help="our budget; the peers have none")
    parser.add_argument("--formats", nargs="+", default=["parquet", "csv"])
    parser.add_argument("--peers", nargs="+", choices=ENGINES, default=list(ENGINES))
    options = parser.parse_args()
    print(f"| Format | Query | Our ms | Our MiB | {' | '.join(options.peers)} |")
    print("| --- " * (4 + len(options.peers)) + "|")
    for form in options.formats:
        compare(options, form)


if __name__ == "__main__":
    main()
