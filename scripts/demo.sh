#!/usr/bin/env bash
# Set up what is missing, and run the demo. Arguments go to `judgeforge demo`.
set -euo pipefail
root=$(dirname "$0")/..
"$root/scripts/setup.sh" train
exec "$root/.venv/bin/judgeforge" demo "$@"
