# shellcheck shell=bash
# What test/mpis.sh tries with each MPI. Source it from the project's root.
#
# A check takes the words that start two ranks. It runs $program, writes the run $out, and leaves
# what was printed in $out.log.

# Fails, and says so, unless the file has the pattern.
has() { grep -Eq "$1" "$2" || ! echo "'$1' is not in $2"; }

passes() {
  timeout 600 "$@" --samples 2 --warmup 1 --out "$out" &>"$out.log" || return
  # With two CPUs, the verdict must not go on to say that cores were shared.
  has "^OK: .* 2 ranks on $hosts\\.$( (($(nproc) < 2)) || echo '$')" "$out.log" &&
    has ',mpi,ok,' "$out/summary.csv" && has ',shm,ok,' "$out/summary.csv"
}

suite() { passes "$@" "$program" suite; }
short_run() { passes "$@" "$program" coll --op allreduce --sizes 8,1M; }

# Sends SIGNAL to rank 1 while it measures, and returns the launcher's status.
# usage: disturb SIGNAL WORD...
disturb() {
  local job
  # shellcheck disable=SC2016  # The ranks expand it.
  local note_pid='echo $$ >"$0.pid${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}"; exec "$@"'
  timeout 300 "${@:2}" sh -c "$note_pid" "$out" "$program" coll --op allreduce --sizes 4M \
    --samples 100000 --timeout 8 --out "$out" &>"$out.log" &
  job=$!
  while kill -0 "$job" 2>/dev/null; do
    if grep -qs 'coll allreduce' "$out.log"; then
      kill "-$1" "$(<"$out.pid1")"
      break
    fi
    sleep 0.2
  done
  wait "$job"
}

# The tables may be written just after the launcher has returned.
ends_with_tables() {
  local _
  for _ in {1..100}; do [[ -s $out/summary.md ]] || sleep 0.2; done
  has '^INCOMPLETE' "$out/summary.md" && has "$1" "$out/summary.md"
}

hang() {
  local status=0
  disturb STOP "$@" || status=$?
  ((status == 3)) || ! echo "the exit status is $status, not 3" || return
  has 'rank 1 on .* did not arrive \(stopped' "$out.log" && ends_with_tables 'did not arrive'
}

death() {
  local status=0
  disturb KILL "$@" || status=$?
  ((status != 0 && status != 124)) || ! echo "the exit status is $status" || return
  ends_with_tables 'ended early'
}

# Only the cluster has a /dev/shm of its own.
leaves_no_files() {
  ls -A /dev/shm >"$out.log"
  [[ ! -s $out.log ]]
}

# usage: try LABEL CHECK WORD...
try() {
  local out=$runs/$1-$2 start=$SECONDS
  if "${@:2}" </dev/null; then
    echo "passed: $name, $1, $2 ($((SECONDS - start)) s)"
  else
    tail -n 20 "$out.log"
    echo "FAILED: $name, $1, $2; see $out.log"
    failed=1
  fi
}

# usage: check_on HOSTS NAME FOLDER     HOSTS is "1 host", or "2 hosts" on the cluster's login host
check_on() {
  local hosts=$1 name=$2 folder=$3 failed=0 check
  local program=$folder/bin/moebench runs=$folder/runs
  local plugin=pmi2 spread=(-ppn 1) unshared
  case $name in
    openmpi5) plugin=pmix spread=(--map-by node) unshared=OMPI_MCA_osc=ucx ;;
    mpich) unshared=MPIR_CVAR_NOLOCAL=1 ;;
    intel) unshared=I_MPI_FABRICS=ofi ;;
  esac
  if [[ $hosts == "1 host" ]]; then
    local -x UCX_NET_DEVICES=lo FI_PROVIDER=tcp FI_TCP_IFACE=lo
    for check in suite hang death; do try mpirun "$check" "$folder/mpirun" -np 2; done
    try no-shared-window short_run env "$unshared" "$folder/mpirun" -np 2
  else
    # UCX would find that the nodes are one machine.
    local -x UCX_TLS=tcp,self FI_PROVIDER=tcp
    for check in suite hang death; do try srun "$check" "$folder/with" srun -N2 "--mpi=$plugin"; done
    try mpirun-in-job short_run salloc -N2 "$folder/mpirun" -np 2 "${spread[@]}"
    try srun leaves_no_files
  fi
  return "$failed"
}

# usage: check_mpi NAME FOLDER
check_mpi() {
  local alone=0 cluster=0
  rm -rf "$2/runs"
  mkdir "$2/runs"
  check_on "1 host" "$@" || alone=$?
  # shellcheck disable=SC2016  # The inner shell expands it.
  test/run/launch/slurm.sh --default-mpi pmix bash -c 'source "$0"; check_on "2 hosts" "$@"' \
    "${BASH_SOURCE[0]}" "$@" || cluster=$?
  # With 77, slurm.sh has said why it skipped.
  ((alone == 0 && (cluster == 0 || cluster == 77)))
}
