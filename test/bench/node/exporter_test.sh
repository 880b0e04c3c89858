#!/usr/bin/env bash
# Prometheus' real node_exporter, on loopback, serves what `node` and `health` write.
# usage: exporter_test.sh MOEBENCH MPIEXEC
set -euo pipefail
exporter=$(command -v prometheus-node-exporter node_exporter | head -n 1) || true
if [[ -z $exporter ]]; then
  echo "skipped: install prometheus-node-exporter"
  exit 77
fi
program=$1
work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$work"' EXIT
cd "$work"

# A port whose name needs every escape, and which no subnet manager has set up.
port=sys/class/infiniband/$'a"b\\c\xff'/ports/1
mkdir -p "$port" metrics
echo '2: INIT' >"$port/state"
quick=(--samples 1 --warmup 0)
MOEBENCH_SYSFS=sys "$program" node "${quick[@]}" --prometheus metrics/node.prom --out node || (($? == 1))
"$2" -np 2 "$program" health "${quick[@]}" --backend mpi --sizes 64K --expect 9000GB/s \
  --prometheus metrics/health.prom --out health || (($? == 1))

"$exporter" --web.listen-address=127.0.0.1:0 --collector.disable-defaults --collector.textfile \
  --collector.textfile.directory=metrics 2>log &
server=$!
address=
for _ in {1..300}; do
  address=$(grep -o '127[.]0[.]0[.]1:[1-9][0-9]*' log | head -n 1) && break
  sleep 0.1
done
if [[ -z $address ]]; then
  echo "skipped: this exporter does not tell its port: $(cat log)"
  exit 77
fi
exec 3<>"/dev/tcp/127.0.0.1/${address#*:}"
printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
cat <&3 >served

status=0
expect() { grep -q -- "$1" served || { echo "FAILED: the exporter does not serve $1" && status=1; }; }
expect '^node_textfile_scrape_error 0$'
expect '^moebench_node_verdict{command="node",node=".*",verdict="suspect"} 1$'
expect '^moebench_finding{command="node",kind="bad_state",.*peer="a\\"b\\\\c%C3%BF:1".*} 1$'
expect '^moebench_part_bytes_per_second{command="node",.*test="memory"} [1-9]'
expect '^moebench_finding{command="health",kind="slow_.*} [1-9]'
expect '^moebench_last_run_finished{command="health"} 1$'
written=$(cat metrics/* | grep -c '^moebench_')
if [[ $(grep -c '^moebench_' served) != "$written" ]] || grep -i 'level=error' log; then
  echo "FAILED: the exporter serves other than the $written series that were written"
  status=1
fi
exit "$status"
