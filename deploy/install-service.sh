#!/usr/bin/env bash
# Adds the systemd services, their user and their folder. It keeps settings that are there, and starts nothing.
# Usage: install-service.sh [ROOT], where ROOT is a system image's folder.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd) root=${1:-}
station=$root/var/lib/surface-edge secrets=$root/etc/surface-edge.env store=$root/etc/surface-edge-sync.env

install -D -m 644 -t "$root/etc/systemd/system" "$here"/surface-edge{,-sync}.service
# Cameras and GPUs belong to these groups.
systemd-sysusers --root="${root:-/}" --inline 'u surface-edge - "Surface inspection" /var/lib/surface-edge' \
    'm surface-edge video' 'm surface-edge render' 'm surface-edge plugdev'

install -d -m 750 "$station"
[[ -e $station/line.yaml ]] || install -m 640 "$here/line.yaml" "$station"
chown -R "$(awk -F: '$1 == "surface-edge" { print $3 ":" $4 }' "$root/etc/passwd")" "$station"
if [[ ! -e $secrets ]]; then
    install -m 600 /dev/null "$secrets"
    echo "# NAME=value, for the HTTP token (SURFACE_EDGE_TOKEN) and for each \${NAME} in line.yaml." >"$secrets"
fi
if [[ ! -e $store ]]; then
    install -m 600 /dev/null "$store"
    echo "# For surface-edge-sync: SURFACE_EDGE_STORE=/mnt/share/store, and an S3 store's AWS_ variables." >"$store"
fi
[[ $root ]] || systemctl daemon-reload
echo "Put the bundle in $station/bundle, edit line.yaml beside it, and run: systemctl enable --now surface-edge"
