#!/usr/bin/env bash
# Installs what is missing, builds, and runs all tests: ctest, then pytest in the virtual
# environment .venv.
#
#   test/run.sh [PRESET [CMAKE_OPTION...]]     PRESET is default, or asan for the sanitizers
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobscripts/setup.sh
source jobscripts/setup.sh

preset=${1:-default}
install_build_dependencies
install_test_dependencies
make_python_environment
# A sanitized module would need a sanitized interpreter.
[[ $preset == default ]] || venv_options=()
build "$preset" all -DMOEBENCH_TESTS=ON "-DMOEBENCH_CUDA=${MOEBENCH_CUDA:-AUTO}" \
  "${venv_options[@]}" "${@:2}"
status=0
ctest --preset "$preset" --parallel 2 || status=$?

folder=build
[[ $preset == default ]] || folder=build-$preset
MOEBENCH_BIN=$PWD/$folder/bin .venv/bin/python -m pytest analysis || status=$?
if grep -qiE '^MOEBENCH_PYTHON:BOOL=(ON|TRUE|1)$' "$folder/CMakeCache.txt"; then
  # .ci/run installs PyTorch for the tests that need it.
  PYTHONPATH=$PWD/$folder/python .venv/bin/python -m pytest test/python \
    --ignore test/python/torch || status=$?
else
  echo "skipped test/python: $folder has no Python module"
fi
exit "$status"
