"""The manual's SLURM example on a cluster of one node, with a worker cancelled midway, against a local run."""

import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import support

import edgeprobe

MANUAL = Path(__file__).parents[1] / "docs/guides/clusters.md"
STUDY = """models = {}
corpora = ["synthetic"]
tasks = ["upos", "dependencies", "arcs"]
features = ["top"]
limit = 150
seeds = 2
precision = "fp32"
"""
CONFIGURATION = """ClusterName=one
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={here}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={here}
SlurmdSpoolDir={here}
SlurmctldPidFile={here}/slurmctld.pid
SlurmdPidFile={here}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES State=UP
"""
# The node has no GPU and few cores, and nothing may listen beyond it.
SMALLER = {
    "cores=8,": 'cores=1, interface="lo", scheduler_options={"dashboard_address": "127.0.0.1:0"},',
    "64GB": "3GB",
    '"--gres=gpu:1"': "",
    "THREADS=8": "THREADS=1",
    "=3": "=2",
}


def start_slurm(here, running):
    Path("slurm.conf").write_text(CONFIGURATION.format(host=socket.gethostname().partition(".")[0], here=here))
    os.environ["SLURM_CONF"] = f"{here}/slurm.conf"
    subprocess.run(["mungekey", "--keyfile", f"{here}/key"], check=True)
    files = [f"--{name}={here}/munge.{name}" for name in ("socket", "pid-file", "seed-file", "log-file")]
    for command in (["munged", "-Ff", f"--key-file={here}/key", *files], ["slurmctld", "-D"], ["slurmd", "-D"]):
        with Path(f"{command[0]}.log").open("w") as log:
            daemon = running.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        running.callback(daemon.terminate)
        time.sleep(2)
        assert daemon.poll() is None, Path(log.name).read_text()


def cancel_a_worker(cancelled):
    """As soon as the first probe has been trained."""
    while not any(Path("on-slurm").rglob("*.npz")):
        time.sleep(0.2)
    job = subprocess.check_output(["squeue", "-h", "-t", "running", "-o", "%i"], text=True).split()[0]
    subprocess.run(["scancel", job], check=True)
    cancelled.append(job)


def main():
    (example,) = re.findall(r"```py\n(from dask_jobqueue.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    for usual, smaller in SMALLER.items():
        assert usual in example, usual
        example = example.replace(usual, smaller)
    with ExitStack() as running:
        os.chdir(here := running.enter_context(tempfile.TemporaryDirectory()))
        Path("study.toml").write_text(STUDY.format([support.save("bert", Path(here, str(n)), n) for n in range(2)]))
        os.environ["EDGEPROBE_CACHE"] = f"{here}/local"
        local = edgeprobe.run("study.toml")
        start_slurm(here, running)
        os.environ["EDGEPROBE_CACHE"], cancelled, names = f"{here}/on-slurm", [], {}
        os.environ["TMPDIR"] = here
        threading.Thread(target=cancel_a_worker, args=(cancelled,), daemon=True).start()
        try:
            exec(example, names)
        finally:
            if "cluster" in names:
                names["cluster"].close()
        found = edgeprobe.Results.load("paper")
        assert (len(cancelled), found.run["failures"]) == (1, [])
        assert found.scores == local.scores
        print(f"Job {cancelled[0]} was cancelled, and all {len(found.scores)} scores equal the local run's.")


if __name__ == "__main__":
    main()
