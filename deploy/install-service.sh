#!/usr/bin/env bash
# Adds the systemd service, its user and its folder. It keeps settings that are there, and starts nothing.
# Usage: install-service.sh [ROOT], where ROOT is a system image's folder.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd) root=${1:-}
station=$root/var/lib/surface-edge secrets=$root/etc/surface-edge.env

install -D -m 644 "$here/surface-edge.service" "$root/etc/systemd/system/surface-edge.service"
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
[[ $root ]] || systemctl daemon-reload
echo "Put the bundle in $station/bundle, edit line.yaml beside it, and run: systemctl enable --now surface-edge"
