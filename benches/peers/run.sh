#!/usr/bin/env bash
# Measures Tindra beside Spark, timely, renoir, rayon, DuckDB and GNU sort, installing them first.
# Usage: run.sh [spark|timely|renoir|rayon|duckdb|sessions|sort|spill]...
# Needs Debian, Java 17, Python 3, GNU time, 3 GB of disk and 16 GB of memory.
# All of it takes about twenty minutes.
set -euo pipefail
cd "$(dirname "$0")/../.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
export TINDRA_BENCH_DATA=${TINDRA_BENCH_DATA:-$PWD/benches/data}

[ -e "$TINDRA_BENCH_DATA/wordnet-edges.txt" ] || benches/fetch-data.sh "$TINDRA_BENCH_DATA"
cargo build --release --workspace --bins --examples
cargo build --release --manifest-path benches/peers/Cargo.toml
exec benches/with-peers.sh python benches/peers/compare.py "$@"
