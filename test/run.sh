#!/usr/bin/env bash
# Installs what is missing, builds, and runs all tests: ctest, then pytest in the virtual
# environment .venv.
#
#   test/run.sh [PRESET [CMAKE_OPTION...]]     PRESET is default, or asan for the sanitizers
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobscripts/setup.sh
source jobscripts/setup.sh

make_python_environment() {
  local inputs
  # It is made again if it is broken, has moved, or its requirements have changed.
  inputs=$(pwd && cat analysis/pyproject.toml analysis/requirements-dev.txt)
  if .venv/bin/python -c '' 2>/dev/null && [[ $(cat .venv/inputs 2>/dev/null) == "$inputs" ]]; then
    return 0
  fi
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
  require_programs python3
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    echo "analysis/ needs Python 3.10 or later as python3; install one, or load its module." >&2
    exit 2
  fi
  python3 -m venv --clear .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check \
    --requirement analysis/requirements-dev.txt --editable analysis
  echo "$inputs" >.venv/inputs
}

preset=${1:-default}
install_build_dependencies
install_test_dependencies
build "$preset" all -DMOEBENCH_TESTS=ON "-DMOEBENCH_CUDA=${MOEBENCH_CUDA:-AUTO}" "${@:2}"
status=0
ctest --preset "$preset" --parallel 2 || status=$?

make_python_environment
folder=build
[[ $preset == default ]] || folder=build-$preset
MOEBENCH_BIN=$PWD/$folder/bin .venv/bin/python -m pytest analysis || status=$?
exit "$status"
