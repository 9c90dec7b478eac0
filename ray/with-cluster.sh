#!/bin/sh
# Usage: with-cluster.sh COMMAND...
#
# Runs the command beside a private Ray cluster on loopback: a head and two one-CPU workers.
# Installs Ray into the user's cache on first use. Linux only. local_cluster.py has the details.
set -eu

ray_version=2.61.0

if [ $# -eq 0 ]; then
    echo "usage: $0 COMMAND..." >&2
    exit 2
fi

venv=${XDG_CACHE_HOME:-$HOME/.cache}/tindra/ray-$ray_version
if [ ! -e "$venv/installed" ]; then
    mkdir -p "$venv"
    (
        flock 9
        [ ! -e "$venv/installed" ] || exit 0
        echo "Installing Ray $ray_version into $venv"
        python3 -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet "ray==$ray_version" "psutil>=6,<8"
        touch "$venv/installed"
    ) 9>"$venv.lock" >&2 </dev/null
fi

exec "$venv/bin/python" "$(dirname "$(readlink -f "$0")")/local_cluster.py" run "$@"
