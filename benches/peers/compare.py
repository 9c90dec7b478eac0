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
from functools import partial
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
SPARK_DATAFRAME_WORKLOADS = ["reduce_20m_1k_keys", "reduce_20m_5m_keys"]

# A spilling job of 640 MB may take this many times as long as one of 64 MB, and this much memory.
SPILL_TIME_LIMIT = 13
SPILL_MIB_LIMIT = 128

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

DUCKDB_SESSIONS = """
import duckdb, sys, time
start = time.perf_counter()
settings = {"threads": 2, "memory_limit": "1GiB", "temp_directory": sys.argv[2],
            "preserve_insertion_order": False}
duckdb.connect(config=settings).execute("SET enable_progress_bar = false").execute(
    '''COPY (SELECT "user", 1 + count(*) FILTER (pause > 1800) AS sessions, count(*) AS events
             FROM (SELECT "user", time - lag(time) OVER (PARTITION BY "user" ORDER BY time) AS pause
                   FROM read_csv($1, header = true, types = {'user': 'VARCHAR', 'time': 'BIGINT'}))
             GROUP BY "user" ORDER BY "user") TO '/dev/stdout' (USE_TMP_FILE false)''',
    [sys.argv[1]])
print(time.perf_counter() - start, file=sys.stderr)
"""

Command = list[str | Path]


@dataclasses.dataclass
class Run:
    millis: float
    peak_mib: float | None
    result: object


@dataclasses.dataclass
class Row:
    workload: str
    peer: str
    ours: Run
    theirs: Run


def agree(ours: object, theirs: object) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9)
    return ours == theirs


def check(workload: str, ours: Run, peer: str, theirs: Run) -> None:
    if not agree(ours.result, theirs.result):
        sys.exit(f"{workload}: our result differs from that of {peer}")


def reported(command: Command) -> Run:
    """Runs a program that times itself."""
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    line = json.loads(output.splitlines()[-1])
    if "median_ms" not in line:
        sys.exit(f"{command[-1]} gave no time: {line}")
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
            env=os.environ | {"LC_ALL": "C", "RAYON_NUM_THREADS": "2"},
        )
        seconds = float(ran.stderr or time.perf_counter() - start)
        return Run(1000 * seconds, int(peak.read()) / 1024, digest(ran.stdout))


def in_turn(first: Callable[[], Run], second: Callable[[], Run]) -> tuple[Run, Run]:
    """Each side's median time and highest peak. A side must give the same result every time."""
    rounds = [(first(), second()) for _ in range(ROUNDS)]

    def summary(runs: list[Run]) -> Run:
        if not all(agree(run.result, runs[0].result) for run in runs):
            sys.exit("a program gave another result when it was run again")
        millis = statistics.median(run.millis for run in runs)
        return Run(millis, max(run.peak_mib or 0 for run in runs), runs[0].result)

    return summary([run for run, _ in rounds]), summary([run for _, run in rounds])


def solo(workload: str) -> Run:
    return reported([BUILT / "solo", workload, *INPUTS.get(workload, [])])


def in_rust(engine: str, workload: str) -> Run:
    return reported([BUILT / "peers", engine, workload, *INPUTS.get(workload, [])])


def with_input(workload: str) -> str:
    return ", ".join([workload, *(path.name for path in INPUTS.get(workload, []))])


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

    def row(workload: str, peer: str, benchmark: str) -> Row:
        ours, theirs = solo(workload), reported([script, jars, TEXT, EDGES, benchmark])
        # A JVM's peak tells how much heap it was given, not how much it needs.
        return Row(with_input(workload), peer, ours, dataclasses.replace(theirs, peak_mib=None))

    for workload in SPARK_WORKLOADS:
        yield row(workload, "Spark RDD", workload)
        if workload in SPARK_DATAFRAME_WORKLOADS:
            yield row(workload, "Spark DataFrame", f"{workload}_dataframe")


def rust_peer(engine: str) -> Iterator[Row]:
    for workload in ["reduce_20m_5m_keys", "word_count"]:
        ours, theirs = in_turn(partial(solo, workload), partial(in_rust, engine, workload))
        yield Row(with_input(workload), engine, ours, theirs)


def rayon() -> Iterator[Row]:
    ours, theirs = in_turn(
        lambda: timed([BUILT / "examples/word_count", "--threads", "2", TEXT]),
        lambda: timed([BUILT / "peers", "rayon_expert", "word_count", TEXT]),
    )
    yield Row(f"word_count example, {TEXT.name}", "rayon_expert", ours, theirs)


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
    ours, theirs = in_turn(
        lambda: timed([BUILT / "examples/report", *flags, path], digest),
        lambda: timed([sys.executable, "-c", DUCKDB_REPORT, path], digest),
    )
    yield Row("report example", "DuckDB", ours, theirs)


def sessions() -> Iterator[Row]:
    """A month of events in no order. Half are one user's, and the rest those of 200,000."""

    def events(chance: random.Random) -> Iterator[str]:
        yield "user,time\n"
        for _ in range(20_000_000):
            user = "crawler" if chance.random() < 0.5 else f"user-{chance.randrange(200_000)}"
            yield f"{user},{1_790_000_000 + chance.randrange(30 * 86_400)}\n"

    path = made("events.csv", events)

    def within(memory: str) -> Run:
        return timed([BUILT / "examples/sessions", "--threads", "2", "--memory", memory, path])

    peer: Command = [sys.executable, "-c", DUCKDB_SESSIONS, path, DATA / "duckdb-spill"]
    for memory in ["1GiB", "64MiB"]:
        ours, theirs = in_turn(partial(within, memory), partial(timed, peer))
        yield Row(f"sessions example in {memory}", "DuckDB", ours, theirs)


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
    # GNU sort does not sync its output either.
    flags = ["--threads", "2", "--memory", "64MiB", "--no-sync", "--output"]
    return [BUILT / "examples/sort_lines", *flags, folder, source]


def gnu_sort(source: Path, folder: Path) -> Command:
    return ["sort", "--parallel=2", "--buffer-size=64M", "--output", folder / "all", source]


def sort() -> Iterator[Row]:
    ours, theirs = in_turn(lambda: sorting(640, sort_lines), lambda: sorting(640, gnu_sort))
    yield Row("sort_lines example", "GNU sort", ours, theirs)


def spill() -> Iterator[Row]:
    """640 MB in a budget of 64 MiB, against limits. Both sizes are checked without Tindra."""

    def limited(job: str, large: Run, small: Run, reference: Callable[[int], Run]) -> Row:
        check(f"spilling {job}, 64 MB", small, "the reference", reference(64))
        limit = Run(SPILL_TIME_LIMIT * small.millis, SPILL_MIB_LIMIT, reference(640).result)
        return Row(f"spilling {job}", "limit", large, limit)

    def pairs(job: str) -> Row:
        large, small = solo(f"spill_{job}_640mb"), solo(f"spill_{job}_64mb")
        return limited(job, large, small, lambda mb: in_rust("reference", f"spill_{job}_{mb}mb"))

    yield pairs("reduce")
    yield pairs("join")
    large, small = in_turn(lambda: sorting(640, sort_lines), lambda: sorting(64, sort_lines))
    yield limited("sort_lines", large, small, lambda mb: sorting(mb, gnu_sort))


PEERS: dict[str, Callable[[], Iterator[Row]]] = {
    "spark": spark,
    "timely": lambda: rust_peer("timely"),
    "renoir": lambda: rust_peer("renoir"),
    "rayon": rayon,
    "duckdb": duckdb,
    "sessions": sessions,
    "sort": sort,
    "spill": spill,
}


def main(peers: list[str]) -> None:
    if unknown := set(peers) - PEERS.keys():
        sys.exit(f"there is no peer {unknown.pop()!r}; choose from {', '.join(PEERS)}")
    TEXT.write_bytes((DATA / "gcide.txt").read_bytes().decode(errors="replace").encode())
    print("| Peer | Workload | Ratio | Our ms | Its ms | Our MiB | Its MiB |")
    print("| --- " * 7 + "|")
    for peer in peers or PEERS:
        for row in PEERS[peer]():
            ours, theirs = row.ours, row.theirs
            check(row.workload, ours, row.peer, theirs)
            times = f"{theirs.millis / ours.millis:.2f} | {ours.millis:.3f} | {theirs.millis:.3f}"
            peaks = " | ".join(
                f"{run.peak_mib:.0f}" if run.peak_mib else "" for run in (ours, theirs)
            )
            print(f"| {row.peer} | {row.workload} | {times} | {peaks} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
