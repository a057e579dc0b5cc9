"""A Hydra app with no torch, which keeps a journal of its runs and misbehaves on request."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

HOME = Path(os.environ["TOY_HOME"])
CALLS = []


def journal(event, **facts):
    entry = {"event": event, "trial": HydraConfig.get().job.get("num"), "pid": os.getpid(), **facts}
    with (HOME / "journal").open("a") as file:
        file.write(json.dumps(entry) + "\n")


def misbehave(fault):
    print(f"about to {fault}", flush=True)
    # In a session of its own, and so out of reach of a signal to the trial's group.
    journal("child", child=subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    match fault:
        case "raise":
            raise ValueError("the toy was told to fail")
        case "memory":
            resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
            bytearray(2**34)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            sys.exit(0)
        case "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(600)
    return {"not_a_number": float("nan"), "infinite": -float("inf"), "text": "done", "child": 1.0}.get(fault)


@hydra.main(config_path="conf", config_name="toy", version_base="1.3")
def main(config):
    CALLS.append(config.x)
    watched = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "MASTER_PORT")
    journal(
        "start",
        config=OmegaConf.to_container(config, resolve=True),
        calls=len(CALLS),
        folder=HydraConfig.get().runtime.output_dir,
        environment={name: os.environ.get(name) for name in watched},
    )
    value = (config.x - 0.3) ** 2 * config.scale + config.n
    if config.fault != "none":
        value = misbehave(config.fault)
    while config.gated and not any((HOME / f"open-{name}").exists() for name in ("all", HydraConfig.get().job.num)):
        time.sleep(0.02)
    journal("end", value=repr(value))
    if config.reports == "mapping":
        metrics = {"error": value, "size": 1 - config.x, "x": 7.0, "label": "not a number"}
        measured = {"cheap": ["size"], "dear": ["error"]}.get(config.get("measure"), metrics)
        return {name: metrics[name] for name in measured}
    return (value, 1 - config.x) if config.reports == "pair" else value


if __name__ == "__main__":
    main()
