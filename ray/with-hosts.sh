#!/bin/sh
# Usage: with-hosts.sh COMMAND...
#
# As with-cluster.sh, but each node is a host: it has a network namespace and a temporary folder of
# its own. The command runs on the head's host, and can reach nothing but the cluster.
# Needs iproute2, and root or the right to make a user namespace. hosts.py has the details.
TINDRA_TEST_HOSTS=wanted exec "$(dirname "$(readlink -f "$0")")/with-cluster.sh" "$@"
