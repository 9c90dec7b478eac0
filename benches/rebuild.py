"""Measures what Tindra costs a user's build: `rebuild.py [--largest N] [CHECKOUT]`.

It builds `src/bin/pipeline.rs` as a crate of its own, against the default features of a checkout.
It prints the lines of LLVM IR that the crate instantiates, and the time to rebuild after an edit.
"""

import argparse
import collections
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
MANIFEST = """
[package]
name = "pipeline"
edition = "2024"

[dependencies]
serde = {{ version = "1", features = ["derive"] }}
tindra = {{ path = "{tindra}" }}

[workspace]
"""
EDITS = 3


def make_crate(checkout: Path) -> Path:
    crate = checkout / "target/rebuild"
    (crate / "src").mkdir(parents=True, exist_ok=True)
    (crate / "Cargo.toml").write_text(MANIFEST.format(tindra="../../tindra"))
    shutil.copy(checkout / "Cargo.lock", crate)
    shutil.copy(HERE / "src/bin/pipeline.rs", crate / "src/main.rs")
    return crate


def cargo(crate: Path, *arguments: str) -> None:
    subprocess.run(["cargo", "--quiet", *arguments], cwd=crate, check=True)


def llvm_lines(crate: Path) -> collections.Counter[str]:
    """The instructions of each function before any is optimized, as `cargo llvm-lines` counts."""
    output = crate / "pipeline.ll"
    flags = ["-Ccodegen-units=1", "-Cdebuginfo=0", "-Cno-prepopulate-passes"]
    cargo(crate, "rustc", "--", f"--emit=llvm-ir={output}", *flags)
    lines: collections.Counter[str] = collections.Counter()
    for name, body in re.findall(
        r"(?ms)^; ([^\n]+)\n(?:; [^\n]*\n)?define (.*?)^}", output.read_text()
    ):
        lines[name] += len(re.findall(r"(?m)^  \S", body))
    return lines


def rebuild_seconds(crate: Path, *profile: str) -> float:
    """The median time to build again after one character has changed."""
    source = crate / "src/main.rs"
    cargo(crate, "build", *profile)
    text, times = source.read_text(), []
    for edit in range(EDITS):
        source.write_text(text.replace("% 97", f"% 9{edit}"))
        start = time.perf_counter()
        cargo(crate, "build", *profile)
        times.append(time.perf_counter() - start)
    source.write_text(text)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", nargs="?", type=Path, default=HERE.parent)
    parser.add_argument("--largest", type=int, metavar="N", help="only list N functions' lines")
    arguments = parser.parse_args()
    crate = make_crate(arguments.checkout)
    lines = llvm_lines(crate)
    print(f"{lines.total()} lines of LLVM IR")
    if arguments.largest is not None:
        for name, count in lines.most_common(arguments.largest):
            print(f"{count:7} {name}")
        return
    print(f"{rebuild_seconds(crate):.1f} s to rebuild unoptimized")
    print(f"{rebuild_seconds(crate, '--release'):.1f} s to rebuild in release")


if __name__ == "__main__":
    main()
