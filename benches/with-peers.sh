#!/usr/bin/env bash
# Usage: with-peers.sh COMMAND...
#
# Runs the command with other programs that read and write Parquet. `python` is then one that has them,
# as is TINDRA_PEERS_PYTHON. Installs them into the user's cache on first use. Spark needs Java 17.
set -euo pipefail

packages=(pyarrow==27.0.0 duckdb==2.0.1 polars==2.2.0 datafusion==55.0.0 pyspark==4.3.0 tpchgen-cli==4.0.0)
venv=${XDG_CACHE_HOME:-$HOME/.cache}/tindra/peers
if [ "$(cat "$venv/installed" 2>/dev/null)" != "${packages[*]}" ]; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}" >&2
    echo "${packages[*]}" >"$venv/installed"
fi
PATH=$venv/bin:$PATH TINDRA_PEERS_PYTHON=$venv/bin/python exec "$@"
