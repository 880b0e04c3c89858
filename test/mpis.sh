#!/usr/bin/env bash
# Builds moebench against other MPIs, and tries each under its own launcher and in a Slurm cluster.
#
#   test/mpis.sh [--build-only] [NAME...]     NAME is openmpi5, mpich or intel [all three]
#
# It installs Open MPI and MPICH from conda-forge, and Intel MPI from PyPI. Afterwards,
#
#   build-mpis/NAME/mpirun -np 2 build-mpis/NAME/bin/moebench suite
#
# runs that build. MOEBENCH_MPIS_WORK names the folder to compile in [build-mpis/work].
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobscripts/setup.sh
source jobscripts/setup.sh
# shellcheck source=test/run/launch/mpi_checks.sh
source test/run/launch/mpi_checks.sh

# usage: install_mpi NAME PREFIX
install_mpi() {
  local conda
  if [[ $1 == intel ]]; then
    require_programs python3
    python3 -m pip install --quiet --disable-pip-version-check --ignore-installed --prefix "$2" \
      impi-rt impi-devel
  elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$2" --override-channels --channel conda-forge \
      "${1/openmpi5/openmpi=5}"
  else
    echo "Installing $1 needs micromamba, mamba or conda; put one in PATH, or install it in $2." >&2
    exit 2
  fi
}

# One folder is configured for each MPI in turn, so what does not use MPI is compiled only once.
# usage: build_with NAME PREFIX
build_with() {
  local work=${MOEBENCH_MPIS_WORK:-build-mpis/work}
  if command -v ninja >/dev/null; then local -x CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  # Conda's wrappers would call a compiler that is not installed, and CMake would drop a run path
  # that lies inside the project.
  MPICH_CXX=${CXX:-c++} OMPI_CXX=${CXX:-c++} "build-mpis/$1/with" \
    cmake -S . -B "$work" --log-level=WARNING -U 'MPI*' "-DMPI_CXX_COMPILER=$2/bin/mpicxx" \
    "-DMPIEXEC_EXECUTABLE=$2/bin/mpiexec" -DCMAKE_INSTALL_LIBDIR=lib "-DCMAKE_INSTALL_RPATH=$2/lib" \
    -DMOEBENCH_CUDA=OFF -DMOEBENCH_METAL=OFF -DMOEBENCH_TESTS=OFF
  cmake --build "$work" --target programs --parallel "$(nproc)"
  # Otherwise a file with the time of the installed one is taken to be the same.
  CMAKE_INSTALL_ALWAYS=1 cmake --install "$work" --prefix "$PWD/build-mpis/$1" >/dev/null
}

# Writes `with`, which runs any command in this MPI's environment, and `mpirun`.
# usage: write_wrappers NAME PREFIX
write_wrappers() {
  local folder=build-mpis/$1 settings=()
  case $1 in
    openmpi5)
      settings=(OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
      ;;
    intel) settings=("I_MPI_ROOT=$2" "FI_PROVIDER_PATH=$2/lib" "LD_LIBRARY_PATH=$2/lib") ;;
  esac
  cat >"$folder/with" <<END
#!/usr/bin/env bash
exec env PATH=${2@Q}/bin:"\$PATH" ${settings[*]@Q} "\$@"
END
  cat >"$folder/mpirun" <<'END'
#!/usr/bin/env bash
exec "$(dirname "$0")/with" mpirun "$@"
END
  chmod +x "$folder/with" "$folder/mpirun"
}

build_only=
names=()
for word in "$@"; do
  case $word in
    --build-only) build_only=1 ;;
    openmpi5 | mpich | intel) names+=("$word") ;;
    *)
      [[ $word == --help ]] || echo "'$word' is not known." >&2
      sed -n '2,/^set /s/^# \?//p' test/mpis.sh >&2
      exit 2
      ;;
  esac
done
((${#names[@]} > 0)) || names=(openmpi5 mpich intel)
require_programs cmake

status=0
for name in "${names[@]}"; do
  prefix=$(realpath -m "build-mpis/$name/mpi")
  mkdir -p "build-mpis/$name"
  [[ -x $prefix/bin/mpiexec ]] || install_mpi "$name" "$prefix"
  write_wrappers "$name" "$prefix"
  build_with "$name" "$prefix"
  [[ -n $build_only ]] || check_mpi "$name" "$PWD/build-mpis/$name" || status=1
done
exit "$status"
