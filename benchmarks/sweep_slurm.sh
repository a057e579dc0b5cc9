#!/bin/bash
# Runs tests/sweep/test_slurm.py against a real single-node SLURM, and removes it afterwards.
#
#   apt-get install --no-install-recommends slurmctld slurmd slurm-client munge iproute2
#   sudo env PYTHON=.venv/bin/python benchmarks/sweep_slurm.sh [pytest's arguments]
#
# The cluster lives in a network namespace that has only loopback, with its own key, config and state, so nothing can
# reach it and it touches no SLURM that the machine already has.
set -euo pipefail

if [[ -z ${TORCHBO_TEST_SLURM:-} ]]; then
    TORCHBO_TEST_SLURM=1 exec unshare --net --uts "$0" "$@"
fi
cd "$(dirname "$0")/.."
hostname localhost
ip link set lo up
# SLURM resolves names with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count as having IPv4.
ip address add 127.0.0.2/8 dev lo

home=$(mktemp -d)
chmod 755 "$home"
daemons=()
stop() {
    scancel --me --signal=KILL --full 2>/dev/null || true
    scancel --me 2>/dev/null || true
    for _ in $(seq 20); do
        [[ -n $(squeue --noheader 2>/dev/null) ]] || break
        sleep 1
    done
    kill "${daemons[@]}"
    wait
    rm -r "$home"
}
trap stop EXIT

export SLURM_CONF=$home/slurm.conf
mkdir "$home/state" "$home/spool"
cat >"$SLURM_CONF" <<CONF
ClusterName=torchbo
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
# A requeued job waits for its credential to expire, which by default takes two minutes.
AuthInfo=socket=$home/munge.socket,cred_expire=15
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=3
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=requeued Nodes=localhost Default=YES PriorityTier=1 PreemptMode=REQUEUE
PartitionName=cancelled Nodes=localhost PriorityTier=1 PreemptMode=CANCEL GraceTime=10
PartitionName=urgent Nodes=localhost PriorityTier=2 PreemptMode=OFF
CONF

mungekey --create --keyfile="$home/munge.key"
munged --foreground --force --key-file="$home/munge.key" --socket="$home/munge.socket" \
    --pid-file="$home/munge.pid" --seed-file="$home/munge.seed" &>"$home/munged.log" &
daemons+=($!)
sleep 1
slurmctld -D &>"$home/slurmctld.log" &
daemons+=($!)
slurmd -D -N localhost &>"$home/slurmd.log" &
daemons+=($!)
for _ in $(seq 30); do
    [[ $(sinfo --noheader --format=%t 2>/dev/null) != idle ]] || break
    sleep 1
done
[[ $(sinfo --noheader --format=%t) == idle ]] || { tail "$home"/*.log; exit 1; }

sinfo --version
"${PYTHON:-python3}" -m pytest tests/sweep/test_slurm.py "$@"
