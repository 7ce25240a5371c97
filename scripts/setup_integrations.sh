#!/usr/bin/env bash
# Make the environments in which other libraries' own evaluations call a judge.
set -euo pipefail
cd "$(dirname "$0")/.."
stamp=.venv-integrations/installed
cat pyproject.toml scripts/setup_integrations.sh | cmp -s - "$stamp" && exit 0
scripts/setup.sh dev
rm -rf .venv-integrations
pip=(.venv/bin/python -m pip --python)
quietly=(--quiet --quiet --no-compile)

# DeepEval's pins conflict with the training stack's. This one has the built package and no torch.
.venv/bin/python -m venv --without-pip .venv-integrations/light
"${pip[@]}" .venv-integrations/light install "${quietly[@]}" ".[deepeval,langchain]"

# LightEval needs torch, so this one sees the packages of .venv behind its own. It fails
# with xxhash 4, and with huggingface-hub 2, which later releases of transformers need.
.venv/bin/python -m venv --without-pip .venv-integrations/lighteval
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
echo "import site; site.addsitedir('$(.venv/bin/python -c "$packages")')" \
  >"$(.venv-integrations/lighteval/bin/python -c "$packages")/dev.pth"
"${pip[@]}" .venv-integrations/lighteval install "${quietly[@]}" \
  "lighteval==0.13.*" "huggingface-hub<2" "transformers==5.17.*" "xxhash<4"
# On import it downloads this file if it is absent, for a task of its own that is not run here.
touch "$(.venv-integrations/lighteval/bin/python -c "$packages")/lighteval/tasks/tasks/tinyBenchmarks.pkl"
cat pyproject.toml scripts/setup_integrations.sh >"$stamp"
