#!/usr/bin/env bash
# Runs a command where its ROS traffic can reach no robot: in a network namespace that has only loopback.
set -euo pipefail
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST FVO_ISOLATED=1
[ "${ROS_DISTRO:-}" != humble ] || export ROS_LOCALHOST_ONLY=1
PATH=$PATH:/usr/sbin:/sbin
enter=(unshare --net --mount)
[ "$(id -u)" = 0 ] || enter+=(--map-root-user)
prepare='ip link set lo up; mount -t tmpfs tmpfs /dev/shm'

if "${enter[@]}" sh -ec "$prepare" 2>/dev/null; then
  exec "${enter[@]}" sh -ec "$prepare"'; exec "$@"' - "$@"
elif [ -n "${CI:-}" ]; then
  echo "CI runs ROS only in a network namespace, and none could be made (it needs unshare and ip)." >&2
  exit 1
fi
echo "This system allows no network namespace: ROS is kept to localhost and a private domain." >&2
ROS_DOMAIN_ID=$((RANDOM % 40 + 60)) exec "$@"
