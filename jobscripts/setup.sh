# shellcheck shell=bash
# Shared by the scripts that set a machine up. Source it from the project's root.

# Prints the first of some alternatives, written a|b, that apt can install; fails if none.
first_known() {
  local name
  for name in ${1//|/ }; do
    if [[ $(LC_ALL=C apt-cache policy "$name") == *'Candidate: '[0-9]* ]]; then
      echo "$name"
      return 0
    fi
  done
  return 1
}

is_installed() {
  local name
  for name in ${1//|/ }; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]]; then
      return 0
    fi
  done
  return 1
}

# Installs the missing Debian or Ubuntu packages. Where it cannot, it says so and carries on:
# modules or Spack may provide the same, and CMake lists the libraries that it does not find.
install_packages() {
  local package name missing=() chosen=() as_root=()
  command -v apt-get >/dev/null || return 0
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null || ! sudo true; then
      echo "These packages are missing, and installing them needs root: ${missing[*]}" >&2
      return 0
    fi
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  for package in "${missing[@]}"; do
    if name=$(first_known "$package"); then
      chosen+=("$name")
    else
      echo "apt has no package ${package//|/ or }; carrying on without it." >&2
    fi
  done
  ((${#chosen[@]} > 0)) || return 0
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${chosen[@]}"
}

require_programs() {
  local program missing=()
  for program in "$@"; do
    command -v "$program" >/dev/null || missing+=("$program")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Missing programs: ${missing[*]}. Install them, or load their modules;" \
    "docs/install.md lists what moebench needs." >&2
  exit 2
}

install_build_dependencies() {
  install_packages g++ make ninja-build cmake 'pkgconf|pkg-config' openmpi-bin libopenmpi-dev libhwloc-dev \
    libhdf5-dev 'libkokkos-dev|libtrilinos-kokkos-dev' libhwy-dev libcli11-dev libfmt-dev \
    libicu-dev nlohmann-json3-dev libpugixml-dev libdnnl-dev libgtest-dev libgmock-dev
  require_programs "${CXX:-c++}" cmake pkg-config mpirun
}

# A test whose tool is missing skips and says so.
install_test_dependencies() {
  install_packages git python3 python3-dev python3-venv clang-22 libclang-rt-22-dev bash-completion \
    man-db dpkg-dev file
  # Only root can run the tests on a cluster of network namespaces, so nobody else gets daemons.
  if ((EUID == 0)); then
    install_packages slurmctld slurmd slurm-client munge libpmix-dev iproute2
    if ! is_installed prometheus-node-exporter; then
      install_packages prometheus-node-exporter
      # The package starts it on every interface. The tests start their own, on loopback.
      systemctl disable --now prometheus-node-exporter 2>/dev/null || true
    fi
  fi
}

# NVML's header, on which the tests build their stand-in. Not every CUDA toolkit has it.
fetch_nvml_header() {
  [[ ! -d .venv/nvml ]] || return 0
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps \
    --target .venv/nvml nvidia-nvml-dev==13.4.92 || echo "Carrying on without nvml.h." >&2
}

# Makes .venv, with the analysis package, what builds the Python module, and the tools that test both.
make_python_environment() {
  local inputs
  # It is made again if it is broken, has moved, or its requirements have changed.
  inputs=$(pwd && cat analysis/pyproject.toml analysis/requirements-dev.txt test/python/requirements.txt)
  if .venv/bin/python -c '' 2>/dev/null && [[ $(cat .venv/inputs 2>/dev/null) == "$inputs" ]]; then
    fetch_nvml_header
    return 0
  fi
  require_programs python3
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    echo "The tests need Python 3.10 or later as python3; install one, or load its module." >&2
    exit 2
  fi
  python3 -m venv --clear .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check \
    --requirement analysis/requirements-dev.txt --requirement test/python/requirements.txt \
    --editable analysis
  # Only its headers and library, so that the back end nccl-ep is built and tested on a stand-in.
  if command -v nvcc >/dev/null; then
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps \
      --target .venv/nccl-ep nccl-extensions==0.1.0 || echo "Carrying on without NCCL EP." >&2
  fi
  fetch_nvml_header
  echo "$inputs" >.venv/inputs
}

# The CMake options that add the Python module and nccl-ep to a build, once .venv is there.
# shellcheck disable=SC2034
venv_options=(-DMOEBENCH_PYTHON=ON "-DPython_EXECUTABLE=$PWD/.venv/bin/python"
  "-DNCCL_EP_HOME=${NCCL_EP_HOME:-$PWD/.venv/nccl-ep/nccl/ep}")

# usage: build PRESET TARGET [CMAKE_OPTION...]
build() {
  # A build folder that exists keeps its generator.
  if command -v ninja >/dev/null; then local -x CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  cmake --preset "$1" "${@:3}" || return
  cmake --build --preset "$1" --target "$2" --parallel "$(getconf _NPROCESSORS_ONLN)"
}
