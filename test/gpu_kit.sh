#!/usr/bin/env bash
# Packs a folder whose ./run proves moebench on any machine with one NVIDIA GPU. That machine needs
# a driver, NCCL, and C and C++ libraries no older than this one's, but no MPI, HDF5 or network.
set -euo pipefail

usage() {
  cat <<'END'
Usage: test/gpu_kit.sh [OPTIONS] [FOLDER]
  FOLDER         Where the kit goes [build/gpu-kit]
  --build DIR    Take the programs from this finished build [make them in build]
  --mpi PREFIX   Pack this Open MPI 4, such as a CUDA-aware one [the one on PATH]
  --simulated    Pack the simulator's programs, to test the kit without a GPU

The kit is under 50 MiB. It needs a driver, NCCL and cuBLAS (Python wheels will do), and a C library
as new as this machine's. Its ranks share one GPU. It exits 1 if a step failed, and 3 if steps were
only skipped. Debian's Open MPI is not CUDA-aware, so cuda-mpi needs --mpi.
END
}

refuse() {
  echo "gpu_kit.sh: $*" >&2
  exit 2
}

root=$(cd "$(dirname "$0")/.." && pwd)
most_mib=${MOEBENCH_KIT_MIB:-50}
folder=$root/build/gpu-kit build='' ompi_info=ompi_info simulated=''
while (($# > 0)); do
  case $1 in
    --build | --mpi)
      [[ -d ${2:-} ]] || refuse "$1 needs a folder that exists"
      if [[ $1 == --build ]]; then build=$2; else ompi_info=$2/bin/ompi_info; fi
      shift
      ;;
    --simulated) simulated=1 ;;
    -h | --help) usage && exit ;;
    -*) refuse "$1 is not known; see --help" ;;
    *)
      (($# == 1)) || refuse "name one folder, after the options"
      folder=$1
      ;;
  esac
  shift
done
if [[ -e $folder && ! -f $folder/programs.tar.gz && -n $(ls -A "$folder") ]]; then
  refuse "$folder exists and is no kit; name a new folder"
fi

if [[ -z $build ]]; then
  build=$root/build
  (
    cd "$root"
    # shellcheck source=jobscripts/setup.sh
    source jobscripts/setup.sh
    install_build_dependencies
    build default gpu_kit_programs -DMOEBENCH_TESTS=ON ||
      refuse "the build failed; a kit needs CUDA and NCCL, as docs/install.md describes"
  )
fi
[[ $("$ompi_info" --version 2>/dev/null) == "Open MPI v4."* ]] ||
  refuse "the kit can carry only Open MPI 4, and $ompi_info is not that; give --mpi PREFIX"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tree=$scratch/tree kit=$scratch/kit
mkdir -p "$tree"/{bin,lib/openmpi,lib/pmix,share,etc} "$kit"

mpi_path() { "$ompi_info" --path "$1" --parsable | cut -d: -f3-; }

# What every machine has, and what must match its driver, stays out.
system_libraries='^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|stdc\+\+|gcc_s|cuda|nccl)\.so.*)$'

# add FILE PATH_IN_KIT, with the libraries that it loads.
add() {
  local name arrow path
  [[ -f $1 ]] || refuse "$1 is missing; build with CUDA, NCCL and -DMOEBENCH_TESTS=ON"
  cp -L "$1" "$tree/$2"
  while read -r name arrow path; do
    [[ $arrow == "=>" && ! $name =~ $system_libraries && ! -e $tree/lib/$name ]] || continue
    [[ $path != "not found" ]] || refuse "$1 needs $name, which is not found; set LD_LIBRARY_PATH"
    cp -L "${path% (*}" "$tree/lib/$name"
  done < <(ldd "$1")
}

add_mpi() {
  local component
  # First, so that the programs get this MPI and not the one they were linked with.
  add "$(mpi_path libdir)/libmpi.so" lib/libmpi.so.40
  add "$(realpath "$(mpi_path bindir)/orterun")" bin/mpirun
  for component in "$(mpi_path pkglibdir)"/mca_*.so; do
    # Networks, batch systems, MPI-IO and OpenSHMEM bring many libraries, and one host needs none.
    case ${component##*/mca_} in
      *ofi* | *ucx* | *uct* | *ucc* | *openib* | *psm* | *hcoll* | *netlink* | *slurm* | *rsh*) ;;
      io_* | fs_* | fbtl_* | fcoll_* | sharedfp_* | *monitoring*) ;;
      atomic_* | memheap_* | scoll_* | spml_* | sshmem_*) ;;
      *) add "$component" "lib/openmpi/${component##*/}" ;;
    esac
  done
  # These exist where Open MPI was built with its own PMIx.
  for component in "$(mpi_path libdir)"/pmix/mca_*.so; do
    [[ ! -f $component ]] || add "$component" "lib/pmix/${component##*/}"
  done
  cp -RL "$(mpi_path pkgdatadir)" "$tree/share/openmpi"
}

add_programs() {
  local sim=${simulated:+sim_} device=${simulated:+sim}
  add "$build/bin/moebench${simulated:+-sim}" bin/moebench
  add "$build/test/comm/comm_${device:-gpu}_test" bin/library-test
  add "$build/test/comm/comm_test" bin/host-library-test
  add "$build/test/kernels/cuda/kernels_cuda_${sim}test" bin/kernels-test
  add "$build/test/kernels/cuda/kernels_cuda_${sim}benchmark" bin/kernels-benchmark
}

size_kib() { du -sk --apparent-size "$kit" | cut -f1; }
fits() { (($(size_kib) < most_mib * 1024)); }

# In CUDA's bin folder lies only a script that starts it.
add_sanitizer() {
  local program home
  program=$(command -v compute-sanitizer) || return 0
  home=$(dirname "$(realpath "$program")")
  [[ -f $home/libsanitizer-collection.so ]] || home=$home/../compute-sanitizer
  [[ -f $home/libsanitizer-collection.so ]] || return 0
  tar -czf "$kit/sanitizer.tar.gz" -C "$home" --exclude=docs --exclude=include --exclude=x86 .
  fits && return
  rm "$kit/sanitizer.tar.gz"
  echo "compute-sanitizer does not fit, so the kit will use the other machine's."
}

add_mpi
add_programs
# ICU's data alone is 30 MB unless compressed.
tar -c -C "$tree" . | gzip -2 >"$kit/programs.tar.gz"
cp "$root"/test/gpu_kit/{run,machine.sh,steps.sh,page.sh} "$kit"
fits || refuse "the kit takes $(($(size_kib) / 1024)) MiB and must stay under $most_mib;" \
  "build with fewer CMAKE_CUDA_ARCHITECTURES and without debug information"
add_sanitizer

mkdir -p "$folder"
rm -f "$folder/sanitizer.tar.gz"
cp "$kit"/* "$folder"
echo "Packed $folder, $(($(size_kib) / 1024)) MiB. Copy it to a machine with a GPU, and start ./run in it."
