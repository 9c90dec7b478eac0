"""Runs Tindra and a peer in turn, each in its own process, and prints a Markdown table.

A ratio is our speed over the peer's. The results of both sides are checked equal. Use `run.sh`.
"""

import csv
import dataclasses
import hashlib
import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path

DATA = Path(os.environ["TINDRA_BENCH_DATA"])
BUILT = Path(os.environ["CARGO_TARGET_DIR"]) / "release"
TEXT = DATA / "gcide-utf8.txt"
EDGES = DATA / "wordnet-edges.txt"
INPUTS = {"word_count": [TEXT], "pagerank": [EDGES]}
ROUNDS = 5

SPARK_WORKLOADS = [
    "noop_job",
    "tasks_10k",
    "shuffle_chain_100",
    "shuffle_1000x1000_sparse",
    "shuffle_1000x1000_dense",
    "word_count",
    "reduce_20m_1k_keys",
    "reduce_20m_5m_keys",
    "sort_5m",
    "pagerank",
]

# Prints the time of the query alone: Python's start is not DuckDB's doing.
DUCKDB_REPORT = """
import duckdb, sys, time
start = time.perf_counter()
duckdb.connect(config={"threads": 2}).execute(
    '''COPY (SELECT shop AS key, count(*) AS count, sum(amount) AS sum
             FROM read_csv($1, header = true, types = {'amount': 'DECIMAL(18, 2)'})
             GROUP BY shop ORDER BY shop) TO '/dev/stdout' (USE_TMP_FILE false)''', [sys.argv[1]])
print(time.perf_counter() - start, file=sys.stderr)
"""

Command = list[str | Path]


@dataclasses.dataclass
class Run:
    millis: float
    peak_mib: float
    result: object


Row = tuple[str, Run, Run]


def reported(command: Command) -> Run:
    """Runs a program that times itself."""
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    line = json.loads(output.splitlines()[-1])
    return Run(line["median_ms"], line["peak_rss_mb"], line["result"])


def timed(command: Command, digest: Callable[[str], object] = str) -> Run:
    """Times a whole process, unless it prints its own seconds to standard error."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        ran = subprocess.run(
            ["time", "--format=%M", "--output", peak.name, *command],
            check=True,
            capture_output=True,
            text=True,
            env=os.environ | {"LC_ALL": "C"},
        )
        seconds = float(ran.stderr or time.perf_counter() - start)
        return Run(1000 * seconds, int(peak.read()) / 1024, digest(ran.stdout))


def in_turn(name: str, ours: Callable[[], Run], theirs: Callable[[], Run]) -> Row:
    rounds = [(ours(), theirs()) for _ in range(ROUNDS)]

    def summary(runs: list[Run]) -> Run:
        millis = statistics.median(run.millis for run in runs)
        return Run(millis, max(run.peak_mib for run in runs), runs[0].result)

    return name, summary([run for run, _ in rounds]), summary([run for _, run in rounds])


def solo(workload: str) -> Run:
    return reported([BUILT / "solo", workload, *INPUTS.get(workload, [])])


def made(name: str, lines: Callable[[random.Random], Iterator[str]]) -> Path:
    """A generated input, which is kept for the next run."""
    path = DATA / name
    if not path.exists():
        with path.with_suffix(".new").open("w") as file:
            file.writelines(lines(random.Random(1)))
        path.with_suffix(".new").rename(path)
    return path


def spark() -> Iterator[Row]:
    script = Path(__file__).parent / "spark/run.sh"
    jars = Path(sysconfig.get_path("purelib")) / "pyspark/jars"
    for workload in SPARK_WORKLOADS:
        yield workload, solo(workload), reported([script, jars, TEXT, EDGES, workload])


def rust_peer(engine: str) -> Iterator[Row]:
    for workload in ["reduce_20m_5m_keys", "word_count"]:
        theirs = reported([BUILT / "peers", engine, workload, *INPUTS.get(workload, [])])
        yield workload, solo(workload), theirs


def rayon() -> Iterator[Row]:
    yield in_turn(
        "word_count, whole process",
        lambda: timed([BUILT / "examples/word_count", TEXT]),
        lambda: timed([BUILT / "peers", "rayon", "word_count", TEXT]),
    )


def duckdb() -> Iterator[Row]:
    def sales(chance: random.Random) -> Iterator[str]:
        yield "id,shop,item,amount\n"
        for row in range(6_000_000):
            shop, item = chance.randrange(200_000), chance.randrange(1000)
            yield f"{row},shop-{shop},item {item},{chance.randrange(100_000) / 100:.2f}\n"

    def digest(text: str) -> object:
        rows = list(csv.reader(text.splitlines()))[1:]
        return [(key, int(count), Decimal(total)) for key, count, total in rows]

    path = made("sales.csv", sales)
    flags = ["--threads", "2", "--by", "shop", "--sum", "amount"]
    yield in_turn(
        "report",
        lambda: timed([BUILT / "examples/report", *flags, path], digest),
        lambda: timed([sys.executable, "-c", DUCKDB_REPORT, path], digest),
    )


def sorting(megabytes: int, command: Callable[[Path, Path], Command]) -> Run:
    def lines(chance: random.Random) -> Iterator[str]:
        return (f"{chance.randbytes(chance.randint(20, 79)).hex()}\n" for _ in range(count))

    count = megabytes * 10_000
    source, folder = made(f"lines-{megabytes}.txt", lines), DATA / "sorted"
    folder.mkdir(exist_ok=True)
    run, digest = timed(command(source, folder)), hashlib.sha256()
    for part in sorted(folder.iterdir()):
        digest.update(part.read_bytes())
    shutil.rmtree(folder)
    return dataclasses.replace(run, result=digest.digest())


def sort_lines(source: Path, folder: Path) -> Command:
    flags = ["--threads", "2", "--memory", "64MiB", "--output"]
    return [BUILT / "examples/sort_lines", *flags, folder, source]


def gnu_sort() -> Iterator[Row]:
    def command(source: Path, folder: Path) -> Command:
        return ["sort", "--parallel=2", "--buffer-size=64M", "--output", folder / "all", source]

    yield in_turn("sort_lines", lambda: sorting(640, sort_lines), lambda: sorting(640, command))


def spill() -> Iterator[Row]:
    """640 MB in a budget of 64 MiB. The peer is a limit: 13 times the time of 64 MB, in 128 MiB."""
    rows = [
        (job, solo(f"spill_{job}_640mb"), solo(f"spill_{job}_64mb")) for job in ["reduce", "join"]
    ]
    rows += [
        in_turn("sort_lines", lambda: sorting(640, sort_lines), lambda: sorting(64, sort_lines))
    ]
    for name, large, small in rows:
        yield name, large, Run(13 * small.millis, 128, large.result)


PEERS: dict[str, Callable[[], Iterator[Row]]] = {
    "spark": spark,
    "timely": lambda: rust_peer("timely"),
    "renoir": lambda: rust_peer("renoir"),
    "rayon": rayon,
    "duckdb": duckdb,
    "sort": gnu_sort,
    "spill": spill,
}


def agree(ours: object, theirs: object) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9)
    return ours == theirs


def main(peers: list[str]) -> None:
    if unknown := set(peers) - PEERS.keys():
        sys.exit(f"there is no peer {unknown.pop()!r}; choose from {', '.join(PEERS)}")
    TEXT.write_bytes((DATA / "gcide.txt").read_bytes().decode(errors="replace").encode())
    print("| Peer | Workload | Ratio | Our ms | Its ms | Our MiB | Its MiB |")
    print("| --- " * 7 + "|")
    for peer in peers or PEERS:
        for name, ours, theirs in PEERS[peer]():
            if not agree(ours.result, theirs.result):
                sys.exit(f"{name}: our result differs from that of {peer}")
            times = f"{theirs.millis / ours.millis:.2f} | {ours.millis:.3f} | {theirs.millis:.3f}"
            peaks = f"{ours.peak_mib:.0f} | {theirs.peak_mib:.0f}"
            print(f"| {peer} | {name} | {times} | {peaks} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
