"""Profiles a command on two or more cores, and prints how much of its CPU time is serial.

    serial.py COMMAND...
    serial.py WORKLOAD    # Tindra's side of one of `compare`, without the thread that sets it up

It needs Linux's `perf`. *Alone* is the time in which no other thread of the command ran. That
includes the last task of each stage, which is shorter on more cores. *Serial* is the part of it
that more cores would not shorten: all that is outside tasks, and what a task does for all others.
"""

import collections
import dataclasses
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMPARE = Path(__file__).resolve().parent.parent / "target/release/compare"
HERTZ = 10_000
WORKER = "tindra-worker"
FOR_ALL_TASKS = re.compile(r"tindra_store::(index::(?!reader)|shelf)|input::(shape|agreement)")


@dataclasses.dataclass(order=True)
class Sample:
    time: float
    thread: str
    thread_name: str
    function: str


def profile(command: list[str]) -> list[Sample]:
    with tempfile.NamedTemporaryFile() as data:
        record = ["perf", "record", "--quiet", f"--freq={HERTZ}", f"--output={data.name}", "--"]
        subprocess.run([*record, *command], check=True, stdout=subprocess.DEVNULL)
        script = ["perf", "script", f"--input={data.name}", "--fields=comm,tid,time,ip,sym"]
        text = subprocess.run(script, check=True, capture_output=True, text=True).stdout
    lines = re.findall(r"(?m)^ *(.+?) +(\d+) +([\d.]+): +\w+ (.*)$", text)
    return sorted(Sample(float(time), thread, name, where) for name, thread, time, where in lines)


def is_alone(samples: list[Sample], position: int) -> bool:
    own = samples[position]
    neighbours = samples[max(position - 3, 0) : position + 4]
    return not any(
        other.thread != own.thread and abs(other.time - own.time) < 1.2 / HERTZ
        for other in neighbours
    )


def profile_workload(name: str) -> list[Sample]:
    os.environ.update(COMPARE_WORKLOAD=name, COMPARE_ONLY_SIDE="tindra")
    return [sample for sample in profile([str(COMPARE)]) if sample.thread_name != COMPARE.name]


def main(command: list[str]) -> None:
    samples = profile_workload(command[0]) if len(command) == 1 else profile(command)
    alone = [sample for position, sample in enumerate(samples) if is_alone(samples, position)]
    serial = [it for it in alone if it.thread_name != WORKER or FOR_ALL_TASKS.search(it.function)]
    print(f"alone {len(alone) / len(samples):.1%}, serial {len(serial) / len(samples):.1%}")
    places = collections.Counter(f"{it.thread_name}: {it.function}" for it in serial)
    for place, count in places.most_common(5):
        print(f"{count / len(samples):7.2%} {place}")


if __name__ == "__main__":
    main(sys.argv[1:])
