#!/usr/bin/env bash
# For timing an import: many_logs.sh FOLDER-OF-TWO-NODE-LOGS NEW-FOLDER [COUNT]
# Copies the logs in turn, each under the names of another pair of hosts.
set -euo pipefail
mkdir "$2"
awk -v out="$2" -v count="${3:-10000}" '
  FNR == 1 { logs++ }
  { sub(/ Rank +0 .* on +[^ ]+/, " Rank  0 Group  0 Pid 1000 on @A")
    sub(/ Rank +1 .* on +[^ ]+/, " Rank  1 Group  0 Pid 1000 on @B")
    text[logs] = text[logs] $0 "\n" }
  END {
    for (b = 1; made < count; b++) {
      for (a = 0; a < b && made < count; a++) {
        copy = text[made++ % logs + 1]
        gsub(/@A/, sprintf("gpu-node-%03d", a), copy)
        gsub(/@B/, sprintf("gpu-node-%03d", b), copy)
        file = sprintf("%s/nccl_gpu-node-%03d_gpu-node-%03d.log", out, a, b)
        printf "%s", copy > file
        close(file)
      }
    }
  }' "$1"/*
