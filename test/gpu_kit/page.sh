# shellcheck shell=bash disable=SC2154
# Part of ./run: the page of results, in Markdown.

count_of() { printf '%s\n' "${results[@]}" | grep -cx "$1"; }

print_steps() {
  local i note
  local -A skipped=()
  printf '\n| step | result | s | note |\n|---|---|---|---|\n'
  for i in "${!names[@]}"; do
    note=${notes[i]:0:200}
    if [[ ${results[i]} == skipped ]]; then
      skipped[$note]+=" ${names[i]}"
    else
      echo "| ${names[i]} | ${results[i]} | ${times[i]} | ${note//|/\\|} |"
    fi
  done
  for note in "${!skipped[@]}"; do printf '\nSkipped (%s):%s\n' "$note" "${skipped[$note]}"; done
}

# From the runs whose times are speeds. No column that is read here comes after one with commas.
print_speeds() {
  local table
  for table in runs/{moe-ipc-1,{moe,coll}-{ipc,nccl}-4,host-{moe,coll}}/summary.csv; do
    [[ -f $table ]] || continue
    awk -F, 'NR == 1 { if (/simulated|shared_gpu/) exit; for (i = 1; i <= NF; ++i) at[$i] = i }
      $at["status"] == "ok" && $at["op"] ~ /^(dispatch|combine|allreduce)$/ {
        limit = $at["limit_percent"]
        printf "| %s | %s | %s | %s | %s | %.1f | %s |\n", $at["op"], $at["backend"], $at["ranks"],
          $at["dtype"], $at["size_bytes"], $at["median_us"], limit == "" ? "" : sprintf("%.0f", limit)
      }' "$table"
  done
}

print_page() {
  local speeds gpus
  echo "# moebench on ${card:-a machine without a usable GPU}"
  echo
  echo "$(count_of passed) passed, $(count_of FAILED) failed and $(count_of skipped) skipped," \
    "in $SECONDS s."
  echo
  echo "- $version; $cores cores; NCCL ${nccl:+from }${nccl:-not found}"
  if gpus=$(timeout 5 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>&1); then
    echo "- GPUs and driver: $(uniq -c <<<"$gpus" | sed 's/^ *\([0-9]*\)/\1 x/' | paste -sd';')"
  fi
  [[ $card != *Simulated* ]] || echo "- SIMULATED: no time on the GPU is a speed."
  [[ ${notes[*]} != *"shared GPU"* ]] ||
    echo "- SHARED GPU: the steps so noted prove logic, and their times are not speeds."
  print_steps
  if grep -qs '^|' logs/kernels-benchmark.log; then
    printf '\n## Kernels\n\n'
    grep '^|' logs/kernels-benchmark.log
  fi
  speeds=$(print_speeds)
  [[ -z $speeds ]] || printf '\n## Speeds\n\n%s\n%s\n%s\n' \
    '| op | back end | ranks | type | bytes | us | % of limit |' '|---|---|---|---|---|---|---|' "$speeds"
}
