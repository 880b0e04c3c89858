# shellcheck shell=bash disable=SC2154
# Part of ./run: the steps, with those first that tell most for their time.

# The first value, or with --quick the second.
sized() { if [[ -z $quick ]]; then echo "$1"; else echo "$2"; fi; }

# benchmark NAME gpu|host RANKS WORD...     moebench's own time-out names the rank, so it is shorter.
benchmark() {
  step "$1" 45 "$2" mpirun -np "$3" moebench "${@:4}" --timeout 25 --out "runs/$1"
}

# on_gpus NAME BACKEND RANKS WORD...
# Ranks share GPUs only if there are too few. Then they take turns of some milliseconds, which every
# wait for a peer costs, so samples are few.
on_gpus() {
  benchmark "$1-$2-$3" gpu "$3" "${@:4}" --backend "$2" --share-gpu --warmup 1 \
    --samples "$(sized 2 1)"
}

plan_steps() {
  local ranks backend tool
  local host_ranks=$((cores > 16 ? 16 : cores < 2 ? 2 : cores))
  local tiny='--hidden 1024 --experts 7 --topk 2 --tokens 17' few moe coll filter
  few=$(sized '' '--warmup 0 --samples 1')
  moe="moe $(sized '--tokens 8,512' "$tiny") --dtype bf16,fp8"
  coll="coll --op $(sized all allreduce,alltoall) --sizes $(sized 1K,4M 130K)"
  filter=$(sized '' --gtest_filter=Collectives.TheNextOneFinishesTheLast)

  step kernels-test 90 gpu kernels-test "$(sized '' rows_are_gathered)"
  step kernels-benchmark 45 gpu kernels-benchmark
  # A rank that is alone on its GPU gives real speeds.
  benchmark moe-ipc-1 gpu 1 moe "$(sized '' "$tiny")" --dtype bf16,fp8,mxfp8,mxfp4,nvfp4 --backend ipc "$few"
  benchmark layer-ipc-1 gpu 1 layer --backward --micro-batches 2 --dtype bf16,nvfp4 --backend ipc \
    "$(sized '--tokens 1024 --experts 32' '--tokens 2 --hidden 32 --intermediate 8 --experts 8')" "$few"

  for ranks in 2 4; do
    for backend in ipc nccl cuda-mpi; do
      on_gpus moe $backend $ranks "$moe"
      on_gpus coll $backend $ranks "$coll"
      on_gpus p2p $backend $ranks p2p --sizes "$(sized 64K,4M 130K)" --peers 1 \
        --patterns "$(sized ring,fanout,all_pairs ring)"
      on_gpus async $backend $ranks async --sizes "$(sized 1M 130K)"
      on_gpus health $backend $ranks health --sizes "$(sized 1M 130K)" --peers 1
    done
    ((ranks == 2)) || continue

    step library-test-2 90 gpu mpirun -np 2 library-test "$filter"
    step memcheck 90 gpu compute-sanitizer --tool memcheck --error-exitcode 9 \
      --report-api-errors no kernels-test "$(sized '' rows_are_gathered)"
    benchmark host-moe host $host_ranks moe "$(sized '--tokens 128' "$tiny")" --backend mpi,shm "$few"
    benchmark host-coll host $host_ranks coll --sizes "$(sized 1K,16M 130K)" --backend mpi,shm \
      --case-time 0.1 "$few"
  done

  on_gpus small-allreduce ipc 2 coll --op allreduce --sizes "$(sized 8,4K,256K 8)" --dtype bf16
  on_gpus layer nccl 2 layer --backward --micro-batches 2 --route alltoall,allgather --experts 8 \
    "$(sized '--tokens 64' '--tokens 2 --hidden 32 --intermediate 8')"
  on_gpus moe-graph ipc 2 "$moe" --graph
  on_gpus moe-two-nodes ipc 4 "$moe" --ranks-per-node 2
  on_gpus coll-graph nccl 2 "$coll" --graph
  on_gpus in-place cuda-mpi 2 coll --op reduce_scatter --sizes "$(sized 4M 130K)" --in-place

  benchmark host-p2p host $host_ranks p2p --sizes "$(sized 1M 130K)" --peers 2 --backend mpi,shm \
    --case-time 0.02 "$few"
  benchmark host-async host $host_ranks async --sizes "$(sized 1M 130K)" --backend mpi,shm \
    --case-time 0.05 "$few"
  benchmark host-health host $host_ranks health --sizes "$(sized 1M 130K)" --peers 2 \
    --backend mpi,shm --case-time 0.02 "$few"
  step host-library-test 45 host mpirun -np $((host_ranks > 7 ? 7 : host_ranks)) host-library-test \
    "$filter"
  # These two look at shared memory and barriers, which the MoE kernels use most.
  for tool in racecheck synccheck; do
    step $tool 60 gpu compute-sanitizer --tool $tool --error-exitcode 9 --report-api-errors no \
      kernels-test "$(sized moe_of_odd_shapes rows_are_gathered)"
  done
}
