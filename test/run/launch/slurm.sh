#!/usr/bin/env bash
# Starts a real Slurm in namespaces of this machine, runs a command on its login host, and ends it.
#
#   test/run/launch/slurm.sh [OPTION...] COMMAND [ARGUMENT...]
#
#   --nodes N             compute nodes, named node1, node2, ... [2]
#   --default-mpi TYPE    Slurm's MpiDefault, such as pmix [none]
#   --gpus N              let each node claim N GPUs and 1000 MiB, for Slurm to hand out [0]
#   --local DIR           give each node an empty file system of its own at DIR
#   --leaves N            share the nodes out among switches leaf1, leaf2, ... below a spine [0]
#   --rails N             give each node the NICs eth0, eth1, ... [1]
#
# To slow a cable, put a tc qdisc on its end on the login host: port2 leads to eth0 of node2,
# port2-1 to its eth1, and uplink1 from the spine to leaf1.
# Each node has its own name and network stack and claims 4 CPUs, but all use this machine's cores.
# The exit status is the command's, or 77 after printing why no cluster can start here.
set -euo pipefail

nodes=2
default_mpi=none
local_dir=
gpus=0
leaves=0
rails=1
typed=("$@")
while (($# > 1)); do
  case $1 in
    --nodes) nodes=$2 ;;
    --default-mpi) default_mpi=$2 ;;
    --gpus) gpus=$2 ;;
    --local) local_dir=$2 ;;
    --leaves) leaves=$2 ;;
    --rails) rails=$2 ;;
    *) break ;;
  esac
  shift 2
done
if (($# == 0)) || [[ $1 == -* ]]; then
  sed -n '2,/^set /s/^# \?//p' "$0" >&2
  exit 2
fi
PATH=$PATH:/usr/sbin:/sbin

skip() {
  echo "skipped: $*" >&2
  exit 77
}

# Killing the first process of a PID namespace kills the rest, so no daemon can be left behind.
isolated=(unshare --pid --fork --kill-child --mount-proc --net --uts --ipc)

if [[ $$ != 1 || -z ${MOEBENCH_CLUSTER:-} ]]; then
  ((EUID == 0)) || skip "starting Slurm needs root"
  for program in slurmctld slurmd srun munged ip unshare; do
    command -v "$program" >/dev/null ||
      skip "$program is missing; install slurmctld slurmd slurm-client munge libpmix-dev iproute2"
  done
  reason=$("${isolated[@]}" sh -c 'ip link add type bridge && ip link add type veth' 2>&1) ||
    skip "namespaces with a network of their own are not allowed here: $reason"
  MOEBENCH_CLUSTER=/run/cluster exec "${isolated[@]}" "$0" "${typed[@]}"
fi

home=$MOEBENCH_CLUSTER
subnet=192.168.113

# These mounts vanish with the namespace, and with them all that Slurm and MPI wrote.
mount -t tmpfs cluster /run
mount -t tmpfs cluster /dev/shm
mkdir -p "$home"/{state,log,tmp} /run/munge
unset "${!SLURM_@}" "${!SBATCH_@}" "${!SRUN_@}"
export SLURM_CONF=$home/slurm.conf TMPDIR=$home/tmp
# Without it Open MPI now and then crashes in MPI_Init; docs/slurm.md says why.
export SLURM_PMIX_FENCE=ring

echo login >/proc/sys/kernel/hostname
{
  echo "127.0.0.1 localhost"
  echo "$subnet.1 login"
  for n in $(seq "$nodes"); do echo "$subnet.$((n + 1)) node$n"; done
} >"$home/hosts"
mount --bind "$home/hosts" /etc/hosts
ip -batch - <<END
link set lo up
link add name switch up type bridge
address add $subnet.1/24 dev switch
END

cat >"$SLURM_CONF" <<END
ClusterName=moebench
SlurmctldHost=login
SlurmUser=root
MpiDefault=$default_mpi
SelectType=select/cons_tres
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0
# Neither cgroups nor the true CPU count are to be had in every container.
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
MessageTimeout=60
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/%n/spool
SlurmdPidFile=$home/%n/pid
TmpFS=$home/%n
NodeName=node[1-$nodes] CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
if ((gpus > 0)); then
  for n in $(seq "$gpus"); do ln -s /dev/null "$home/gpu$n"; done
  echo "Name=gpu Type=toy File=$home/gpu[1-$gpus]" >"$home/gres.conf"
  sed -i "s/^NodeName=.*/GresTypes=gpu\nDefMemPerNode=10\n& Gres=gpu:toy:$gpus RealMemory=1000/" \
    "$SLURM_CONF"
fi

leaf_of() {
  if ((leaves > 0)); then echo "leaf$((($1 - 1) * leaves / nodes + 1))"; else echo switch; fi
}
if ((leaves > 0)); then
  echo TopologyPlugin=topology/tree >>"$SLURM_CONF"
  echo "SwitchName=spine Switches=leaf[1-$leaves]" >"$home/topology.conf"
  for leaf in $(seq "$leaves"); do
    below=$(for n in $(seq "$nodes"); do
      [[ $(leaf_of "$n") != "leaf$leaf" ]] || echo "node$n"
    done)
    echo "SwitchName=leaf$leaf Nodes=${below//$'\n'/,}" >>"$home/topology.conf"
    ip -batch - <<END
link add name leaf$leaf up type bridge
link add name uplink$leaf up master switch type veth peer name top$leaf
link set top$leaf master leaf$leaf up
END
  done
fi

install -m 600 <(head -c 1024 /dev/urandom) "$home/key"
munged --force --key-file "$home/key" --log-file "$home/log/munge" --seed-file "$home/seed"
slurmctld -D &>"$home/log/slurmctld" &

# Runs in a node's namespaces. It makes its own cables, whose far ends it hands to the login host.
boot() {
  local n=$1 subnet=$2 local_dir=$3 leaf=$4 rails=$5 rail port address
  echo "node$n" >/proc/sys/kernel/hostname
  ip link set lo up
  for ((rail = 0; rail < rails; rail++)); do
    port=port$n address=$subnet.$((n + 1 + 256 * rail / rails))
    ((rail == 0)) || port+=-$rail
    ip -batch - <<END
link add name eth$rail up type veth peer name $port netns 1
address add $address/24 dev eth$rail
END
    nsenter --target 1 --net ip link set "$port" master "$leaf" up
    ((rails > 1)) || break
    # The rails share a subnet, so each NIC must answer and send only for its own address.
    echo 1 >"/proc/sys/net/ipv4/conf/eth$rail/arp_ignore"
    echo 2 >"/proc/sys/net/ipv4/conf/eth$rail/arp_announce"
    ip -batch - <<END
route add $subnet.0/24 dev eth$rail table $((rail + 1))
rule add from $address table $((rail + 1))
END
  done
  if [[ -n $local_dir ]]; then mount -t tmpfs "node$n" "$local_dir"; fi
  exec slurmd -D
}
for n in $(seq "$nodes"); do
  mkdir -p "$home/node$n/spool"
  unshare --net --uts --mount bash -ec "$(declare -f boot); boot \"\$@\"" boot \
    "$n" "$subnet" "$local_dir" "$(leaf_of "$n")" "$rails" &>"$home/log/node$n" &
done

until [[ $(sinfo --noheader --format='%D %t' 2>/dev/null) == "$nodes idle" ]]; do
  if ((SECONDS > 120)); then
    tail -n 10 "$home"/log/* >&2
    echo "Slurm's nodes did not come up." >&2
    exit 3
  fi
  sleep 0.2
done
[[ $(srun --mpi=list 2>&1) == *pmix* ]] || skip "this Slurm has no PMIx plugin; install libpmix-dev"
"$@"
