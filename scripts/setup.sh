#!/usr/bin/env bash
# Make .venv and install judgeforge into it:  scripts/setup.sh [EXTRAS [FOLDER]]
set -euo pipefail
cd "$(dirname "$0")/.."
extras=${1:-train}
venv=${2:-.venv}

stamp="$venv/installed-$extras"
cmp -s pyproject.toml "$stamp" && exit 0
echo "Installing judgeforge[$extras] into $venv" >&2
recent='import sys; sys.exit(sys.version_info < (3, 11))'
if ! "$venv/bin/python" -c "import pip; $recent" 2>/dev/null; then
  python=${PYTHON:-python3}
  "$python" -c "$recent" || { echo "judgeforge needs Python 3.11: set PYTHON to one." >&2; exit 2; }
  "$python" -m venv --clear "$venv"
fi
pip=("$venv/bin/python" -m pip install --quiet --quiet)

# On Linux, PyPI's torch brings gigabytes of CUDA. With no GPU, take a CPU build: from wherever
# pip is set up to look, else from PyTorch's own index.
if [ "$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then
  cpu_torch=(--no-deps "torch==2.13.0+cpu")
  "${pip[@]}" "${cpu_torch[@]}" 2>/dev/null ||
    "${pip[@]}" "${cpu_torch[@]}" --index-url https://download.pytorch.org/whl/cpu ||
    echo "No CPU build of torch is to be had, so the default one is installed." >&2
fi
"${pip[@]}" --editable ".[$extras]"
cp pyproject.toml "$stamp"
