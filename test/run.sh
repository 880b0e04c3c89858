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
build "$preset" all -DMOEBENCH_TESTS=ON "-DMOEBENCH_CUDA=${MOEBENCH_CUDA:-AUTO}" "${@:2}"
status=0
ctest --preset "$preset" --parallel 2 || status=$?

make_python_environment
folder=build
[[ $preset == default ]] || folder=build-$preset
MOEBENCH_BIN=$PWD/$folder/bin .venv/bin/python -m pytest analysis || status=$?
exit "$status"
