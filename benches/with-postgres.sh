#!/usr/bin/env bash
# Usage: with-postgres.sh COMMAND...
#
# Runs the command beside a private PostgreSQL server on loopback, whose connection string is in
# TINDRA_POSTGRES. Needs Debian's `postgresql` package, and Python to find a free port.
set -euo pipefail

programs=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
if [ $# -eq 0 ] || [ ! -x "$programs/initdb" ]; then
    echo "usage: $0 COMMAND...; PostgreSQL must be in /usr/lib/postgresql" >&2
    exit 2
fi

folder=$(mktemp -d)
password=$(python3 -c 'import secrets; print(secrets.token_hex())')
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
echo "$password" >"$folder/password"

# The server refuses to run as root.
owner=()
if [ "$(id -u)" -eq 0 ]; then
    chown -R nobody "$folder"
    owner=(runuser -u nobody --)
fi
server() { (cd "$folder" && "${owner[@]}" "$programs/$1" -D data "${@:2}" >/dev/null); }
trap 'server pg_ctl stop -m immediate || true; rm -rf "$folder"' EXIT

server initdb --no-sync --no-locale -E UTF8 -U tindra -A scram-sha-256 --pwfile password
server pg_ctl start -w -l log -o "-h 127.0.0.1 -p $port -k '' -N 300 -F"
TINDRA_POSTGRES="host=127.0.0.1 port=$port user=tindra password=$password dbname=postgres" "$@"
