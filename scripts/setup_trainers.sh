#!/usr/bin/env bash
# Put verl and OpenRLHF in .venv-trainers, with only what their reward code imports.
set -euo pipefail
cd "$(dirname "$0")/.."
cmp -s "scripts/setup_trainers.sh" .venv-trainers/installed && exit 0
scripts/setup.sh dev
pip=(.venv/bin/python -m pip install --quiet --quiet --no-compile --upgrade --target .venv-trainers)
"${pip[@]}" --no-deps verl==0.9.1 openrlhf==0.11.2 tensordict
"${pip[@]}" aiohttp cloudpickle codetiming hydra-core importlib-metadata jsonschema msgpack orjson \
  pylatexenc pyvers requests
cp scripts/setup_trainers.sh .venv-trainers/installed
