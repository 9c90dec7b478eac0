#!/usr/bin/env bash
# Usage: with-s3.sh COMMAND...
#
# Runs the command beside a private SeaweedFS server on loopback, with the bucket `tindra`. The AWS_*
# variables name it and hold its keys, and TINDRA_S3 has its address. Installs SeaweedFS from
# conda-forge into the user's cache on first use, which needs micromamba.
set -euo pipefail

version=4.18
if [ $# -eq 0 ]; then
    echo "usage: $0 COMMAND..." >&2
    exit 2
fi
installed=${XDG_CACHE_HOME:-$HOME/.cache}/tindra/seaweedfs-$version
[ -x "$installed/bin/weed" ] ||
    micromamba create --yes --quiet --prefix "$installed" --override-channels -c conda-forge "seaweedfs=$version" >&2

folder=$(mktemp -d)
read -r id secret ports < <(python3 -c '
import secrets, socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(8)]
print(secrets.token_hex(10), secrets.token_hex(20), *(it.getsockname()[1] for it in sockets))')
read -r -a ports <<<"$ports"
cat >"$folder/keys.json" <<JSON
{"identities": [{"name": "tests", "actions": ["Admin", "Read", "List", "Write"],
  "credentials": [{"accessKey": "$id", "secretKey": "$secret"}]}]}
JSON

unset "${!AWS_@}"
(cd "$folder" && exec "$installed/bin/weed" server -dir . -ip 127.0.0.1 -ip.bind 127.0.0.1 \
    -master.telemetry=false -master.volumeSizeLimitMB 256 -volume.max 32 -volume.minFreeSpace 1MiB \
    -master.port "${ports[0]}" -master.port.grpc "${ports[1]}" \
    -volume.port "${ports[2]}" -volume.port.grpc "${ports[3]}" \
    -filer.port "${ports[4]}" -filer.port.grpc "${ports[5]}" -filer.localSocket filer.sock \
    -s3 -s3.port "${ports[6]}" -s3.port.grpc "${ports[7]}" -s3.port.iceberg 0 \
    -s3.localSocket s3.sock -s3.config keys.json >log 2>&1) &
server=$!
trap 'kill -KILL "$server" || true; wait "$server" 2>/dev/null || true; rm -rf "$folder"' EXIT

export TINDRA_S3=127.0.0.1:${ports[6]} NO_PROXY=127.0.0.1${NO_PROXY:+,$NO_PROXY}
export AWS_ENDPOINT_URL=http://$TINDRA_S3 AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=$id AWS_SECRET_ACCESS_KEY=$secret
request() {
    curl --silent --fail --output /dev/null --aws-sigv4 aws:amz:us-east-1:s3 --user "$id:$secret" \
        --header "x-amz-content-sha256: UNSIGNED-PAYLOAD" --request "$1" "$AWS_ENDPOINT_URL/$2" "${@:3}"
}
# It answers before it can store anything, and holds up conditional writes for some twenty seconds more.
until { request PUT tindra || true; } &&
    request PUT "tindra/ready-$RANDOM" --data ready --header "If-None-Match: *" --max-time 2; do
    if ! kill -0 "$server" || [ $SECONDS -gt 300 ]; then
        echo "SeaweedFS did not start:" >&2
        tail "$folder/log" >&2
        exit 1
    fi
    sleep 0.2
done
"$@"
