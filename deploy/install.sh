#!/usr/bin/env bash
# Installs the kit that this file is in, with no network, compiler or pip. It replaces an earlier install.
# Usage: install.sh [FOLDER]. PYTHON names another than python3.
set -euo pipefail
umask 022 # The service's user must be able to read it.

kit=$(cd "$(dirname "$0")" && pwd) target=${1:-/opt/surface-edge} python=${PYTHON:-python3}
refuse() {
    echo "$1" >&2
    exit 2
}

[[ -e $kit/SHA256SUMS ]] || refuse "$kit is not a kit. Make one with deploy/make-kit.sh, and run the install.sh in it."
(cd "$kit" && sha256sum --check --quiet SHA256SUMS) || refuse "The kit is damaged. Copy it again."
wanted=$(<"$kit/python")
found=$("$python" -c 'import sysconfig as s; print(s.get_python_version(), s.get_platform())')
[[ $found == "$wanted" ]] || refuse "The kit is for Python $wanted, and $python is $found."
if [[ -e $target && -n $(ls -A "$target") && ! -e $target/installed-from-kit ]]; then
    refuse "$target holds something else, which installing would delete. Name another folder."
fi

options=(--clear --without-pip)
if [[ $(<"$kit/kind") == jetson ]]; then
    options+=(--system-site-packages) # For JetPack's TensorRT and OpenCV.
fi
"$python" -m venv "${options[@]}" "$target"
cp "$kit/SHA256SUMS" "$target/installed-from-kit"

# Only the wheels on the list, because a kit that was copied over an older one has two versions of some.
mapfile -t wheels < <(grep -o 'wheels/.*' "$kit/SHA256SUMS")
pip=$(grep -o 'wheels/pip-.*' "$kit/SHA256SUMS")
"$target/bin/python" "$kit/$pip/pip" --isolated install --quiet --no-index --no-deps --ignore-installed \
    "${wheels[@]/#/$kit/}"
echo "Installed $target/bin/edge-run."
