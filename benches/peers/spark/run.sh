#!/usr/bin/env bash
# Measures JVM Spark on local[2]; prints one JSON line for each benchmark.
# Usage: run.sh SPARK_JARS_DIR TEXT_FILE EDGE_LIST [BENCHMARK...]
# Environment: BENCH_LOCK (file to flock around each JVM), BENCH_HEAP (12g),
#              BENCH_SERIALIZER (java or kryo; overrides each benchmark's own choice).
set -euo pipefail
[ $# -ge 3 ] || { sed -n '2,5s/^# //p' "$0" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
jars=$1 text=$2 edges=$3 heap=${BENCH_HEAP:-12g}
shift 3
[ $# -gt 0 ] || set -- cold_start noop_job two_stage_job tasks_10k tasks_100k shuffle_chain_100 \
  shuffle_1000x1000_sparse shuffle_1000x1000_dense word_count reduce_20m_1k_keys \
  reduce_20m_5m_keys reduce_20m_1k_keys_dataframe reduce_20m_5m_keys_dataframe sort_5m pagerank \
  map_chain_depth shuffle_chain_depth

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export SPARK_LOCAL_IP=127.0.0.1
javac -proc:none -nowarn -cp "$jars/*" -d "$work/classes" "$here/Bench.java"
read -ra opens < <(java -cp "$work/classes:$jars/*" Bench jvm-options)

locked() {
  if [ -n "${BENCH_LOCK:-}" ]; then (flock 9 && "$@") 9>>"$BENCH_LOCK"; else "$@"; fi
}

# jvm java|kryo BENCHMARK [ARGUMENT]
jvm() {
  local class=JavaSerializer status=0
  [ "${BENCH_SERIALIZER:-$1}" = java ] || class=KryoSerializer
  shift
  mkdir -p "$work/tmp"
  timeout --foreground 115 java "${opens[@]}" -Xms"$heap" -Xmx"$heap" -XX:+UseParallelGC \
    -Djava.io.tmpdir="$work/tmp" \
    -Dlog4j2.configurationFile="$here/log4j2.properties" \
    -Dspark.serializer=org.apache.spark.serializer.$class -Dbench.launchedMs="$(date +%s%3N)" \
    -cp "$work/classes:$jars/*" Bench "$@" || status=$?
  rm -rf "$work/tmp"
  return $status
}

cold_start() {
  for _ in 1 2 3 4 5; do jvm java cold_start; done | python3 -c '
import json, sys
runs = sorted(map(json.loads, sys.stdin), key=lambda r: r["ms"])
mid = dict(runs[len(runs) // 2], min_ms=runs[0]["ms"], max_ms=runs[-1]["ms"], runs=len(runs))
mid["median_ms"] = mid.pop("ms")
print(json.dumps(mid, separators=(",", ":")))'
}

# Returns 0 if the chain ran, 1 if it overflowed a stack, 2 for any other failure.
probe() {
  jvm java "probe_$1" "$2" >"$work/probe.log" 2>&1 || true
  grep -q '"ok":true' "$work/probe.log" && return 0
  grep -q StackOverflowError "$work/probe.log" && return 1
  return 2
}

# depth CHAIN FIRST_GUESS: doubles, then bisects to within 7%. A fresh JVM for each probe,
# because an overflow can end the JVM and because compiled frames are smaller than cold ones.
depth() {
  local good=0 bad=0 n=$2 status
  while [ $bad = 0 ] || [ $((bad - good)) -gt $((bad * 7 / 100 + 1)) ]; do
    status=0
    locked probe "$1" "$n" || status=$?
    case $status in
      0) good=$n ;;
      1) bad=$n; grep -m1 -A12 StackOverflowError "$work/probe.log" | cut -c1-240 >"$work/overflow.log" || true ;;
      *) echo "{\"bench\":\"$1_depth\",\"deepest_ok\":$good,\"timed_out_or_failed_at\":$n}"; return ;;
    esac
    if [ $bad = 0 ]; then n=$((n * 2)); else n=$(((good + bad) / 2)); fi
  done
  cat "$work/overflow.log" >&2
  echo "{\"bench\":\"$1_depth\",\"deepest_ok\":$good,\"overflows_at\":$bad}"
}

for name; do
  case $name in
    cold_start) locked cold_start ;;
    map_chain_depth) depth map_chain 400 ;;
    shuffle_chain_depth) depth shuffle_chain 1000 ;;
    word_count) locked jvm kryo "$name" "$text" ;;
    pagerank) locked jvm kryo "$name" "$edges" ;;
    reduce_* | sort_*) locked jvm kryo "$name" ;;
    *) locked jvm java "$name" ;;
  esac || echo "{\"bench\":\"$name\",\"exit_status\":$?}"
done
