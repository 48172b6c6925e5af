#!/usr/bin/env bash
# Gathers all that a station needs into one folder, which installs with no network: see docs/deploying.md.
# Run it on the station's kind of processor, system and Python. PYTHON names another than python3.
set -euo pipefail

kind=${1:-} kit=${2:-} python=${PYTHON:-python3}
deploy=$(cd "$(dirname "$0")" && pwd)
project=$(dirname "$deploy")
if [[ ! $kind =~ ^(cpu|rtx|jetson)$ || -z $kit ]]; then
    echo "Usage: $0 cpu|rtx|jetson FOLDER" >&2
    exit 2
fi
if [[ -e $kit && -n $(ls -A "$kit") ]]; then
    echo "$kit is not empty. A kit needs a new folder, so that it holds one version of each package." >&2
    exit 2
fi

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
"$python" -m venv "$tools"

# hnswlib compiles for this very processor unless told not to, and pip's cache may hold such a build.
export HNSWLIB_NO_NATIVE=1
wheels() { "$tools/bin/python" -m pip wheel --no-cache-dir --disable-pip-version-check -w "$kit/wheels" "$@"; }
case $kind in
    cpu) wheels -c "$project/constraints.txt" "${project}[line]" ;;
    rtx) wheels -c "$project/constraints.txt" "${project}[line,gpu]" ;;
    jetson)
        wheels -r "$deploy/requirements-jetson.txt" -r "$deploy/requirements-line.txt"
        wheels --no-deps "$project"
        ;;
esac
wheels pip # Debian and Ubuntu come without it.

cp "$deploy"/{install.sh,install-service.sh,surface-edge.service,surface-edge-sync.service,line.yaml} "$kit"
echo "$kind" >"$kit/kind"
"$python" -c 'import sysconfig as s; print(s.get_python_version(), s.get_platform())' >"$kit/python"
cd "$kit"
sha256sum -- wheels/* *.sh *.service line.yaml kind python >SHA256SUMS
echo "The kit is in $PWD. Copy it to the station, and run install.sh there."
