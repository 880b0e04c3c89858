#!/usr/bin/env bash
# Checks the types of the code that needs PyTorch, and tests it, against the module in build/python.
# It installs PyTorch for CPUs from conda-forge into build-torch, and downloads no model.
#
#   test/python/torch/run.sh [PYTEST_OPTION...]
set -euo pipefail
cd "$(dirname "$0")/../../.."

if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "skipped: installing PyTorch without CUDA's libraries needs micromamba, mamba or conda"
  exit 0
fi
if ! compgen -G 'build/python/moebench/_core*.so' >/dev/null; then
  echo "The Python module is not built; run .ci/run build first." >&2
  exit 2
fi

prefix=$PWD/build-torch
# The module loads only in the version of Python that it was built for.
version=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_python_version())')
from_conda=("python=$version" 'pytorch=2.13.0=cpu*' pip)
from_pypi=(transformers==5.27.1 'mpi4py>=4.1,<5' 'mypy>=2.5,<2.6' 'pytest>=9.2,<9.3')
inputs="$prefix ${from_conda[*]} ${from_pypi[*]}"
if [[ $(cat "$prefix/inputs" 2>/dev/null) != "$inputs" ]]; then
  rm -rf "$prefix"
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${from_conda[@]}"
  "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    --root-user-action ignore "${from_pypi[@]}"
  echo "$inputs" >"$prefix/inputs"
fi

# Each rank would compile transformers anew.
unset PYTHONDONTWRITEBYTECODE
"$prefix/bin/mypy" --config-file test/python/torch/mypy.ini --cache-dir "$prefix/mypy" &
types=$!
status=0
PYTHONPATH=$PWD/build/python "$prefix/bin/python" -m pytest test/python/torch "$@" || status=$?
wait "$types" || status=$?
exit "$status"
