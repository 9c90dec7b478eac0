#!/bin/sh
# Checks that Spark's History Server reads Tindra's event logs correctly. Needs Java 17.
# Uses the Spark in SPARK_HOME, or else installs pyspark under target/.
set -eu
cd "$(dirname "$0")/.."

if [ -z "${SPARK_HOME:-}" ]; then
    version=4.3.0
    packages="${CARGO_TARGET_DIR:-$PWD/target}/pyspark-$version"
    if [ ! -d "$packages/pyspark" ]; then
        python3 -m pip install --quiet --no-deps --target "$packages" "pyspark==$version"
    fi
    export SPARK_HOME="$packages/pyspark"
fi

exec cargo test -p tindra-ui --test web -- --ignored history_server
