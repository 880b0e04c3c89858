# shellcheck shell=bash disable=SC2034,SC2154
# Part of ./run: unpacks the programs, and finds out what this machine has.

cores=$(env -u OMP_NUM_THREADS nproc)

# find_library nccl|cublas VERSION
# Prints its folder: the user's choice, else the loader's, else a Python wheel's.
find_library() {
  local folder python folders=()
  IFS=: read -ra folders <<<"${NCCL_ROOT:+$NCCL_ROOT/lib:}${LD_LIBRARY_PATH:-}"
  folder=$(PATH=$PATH:/sbin ldconfig -p 2>/dev/null | sed -n "s|.* => \(.*\)/lib$1.so.$2\$|\1|p")
  folders+=("${folder%%$'\n'*}")
  for python in python3 python; do
    while read -r folder; do folders+=("$folder"/nvidia/{"$1","cu$2"}/lib); done \
      < <(timeout 5 "$python" -c 'import sys; print("\n".join(sys.path))' 2>/dev/null)
  done
  for folder in "${folders[@]}" "${CUDA_HOME:-/usr/local/cuda}"/lib{64,}; do
    [[ -f $folder/lib$1.so.$2 ]] && realpath "$folder" && return
  done
}

# The machine's own suits its driver best.
find_sanitizer() {
  PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer && return
  [[ -f $kit/sanitizer.tar.gz ]] && mkdir "$work/sanitizer" &&
    tar -xzf "$kit/sanitizer.tar.gz" -C "$work/sanitizer" && echo "$work/sanitizer/compute-sanitizer"
}

examine_machine() {
  local answer
  tar -xzf "$kit/programs.tar.gz" -C "$work" --no-same-owner ||
    refuse "cannot unpack programs.tar.gz into $work; copy the kit again, or set TMPDIR"
  nccl=$(find_library nccl 2)
  cublas=$(find_library cublas "$(grep -aom1 'libcublas\.so\.[0-9]*' "$work/bin/moebench" | head -1 | cut -d. -f3)")
  sanitizer=$(find_sanitizer)
  # Only the steps get these, since the kit's libraries would not suit the machine's own tools.
  in_kit=(env "PATH=$work/bin:${sanitizer:+${sanitizer%/*}:}$PATH"
    "LD_LIBRARY_PATH=$work/lib${nccl:+:$nccl}${cublas:+:$cublas}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    "OPAL_PREFIX=$work" "OPAL_LIBDIR=$work/lib" "OPAL_PKGLIBDIR=$work/lib/openmpi"
    "OPAL_PKGDATADIR=$work/share/openmpi" "OPAL_SYSCONFDIR=$work/etc"
    # The machine's plug-ins belong to other versions of these libraries.
    "PMIX_MCA_mca_base_component_path=$work/lib/pmix" "HWLOC_PLUGINS_PATH=$work/etc"
    PMIX_MCA_pcompress_base_silence_warning=1 PMIX_MCA_gds=hash
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    # One host, and no network but the loopback.
    OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl=^tcp OMPI_MCA_pml=ob1
    # moebench pins its ranks itself, and NCCL's threads need cores too.
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_hwloc_base_use_hwthreads_as_cpus=1
    OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_odls_base_sigkill_timeout=0
    OMPI_MCA_mpi_yield_when_idle=$((cores < 4)) OMPI_MCA_opal_warn_on_missing_libcuda=0
    "NCCL_DEBUG=${NCCL_DEBUG:-WARN}")

  # It names its GPU, or why it has none, before it looks for the case.
  answer=$(timeout 20 "${in_kit[@]}" kernels-test no_case 2>&1 | head -1)
  card='' no_gpu=${answer#skipped: }
  if [[ $answer == "on "* ]]; then card=${answer#on } no_gpu=''; fi
  [[ -n $card$no_gpu ]] || no_gpu="CUDA did not start; see what nvidia-smi says"
  version=$(timeout 10 "${in_kit[@]}" moebench --version 2>&1 | head -1)
}

# obstacle gpu|host WORD...     Prints why that command cannot run here, if it cannot.
obstacle() {
  if [[ $1 == gpu && -n $no_gpu ]]; then
    echo "$no_gpu"
  elif [[ $2 == compute-sanitizer && -z $sanitizer ]]; then
    echo "compute-sanitizer is neither on PATH nor in the kit"
  elif [[ $2 == mpirun && $version == *libnccl* ]]; then
    echo "NCCL was not found; install the Python wheel nvidia-nccl, or set NCCL_ROOT"
  elif [[ ${6:-} == layer && -z $cublas ]]; then
    echo "this build's cuBLAS was not found; add its folder to LD_LIBRARY_PATH"
  fi
}
