"""Starts a job under torchrun, on loopback and under a time limit.

As a program: torchrun.py RANKS ARGUMENT...
"""

import os
import socket
import subprocess
import sys


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**more):
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    return {**os.environ, **loopback, "OMP_NUM_THREADS": "1", **more}


def torchrun(ranks, *arguments, seconds=500, capture=True, **variables):
    """Gives the finished process, whose `stdout` has both outputs of all ranks."""
    # torchrun passes SIGTERM on to the ranks, but could not do that with subprocess's SIGKILL.
    # In the foreground it also gets the signals that end this process's group.
    command = ["timeout", "--foreground", "--kill-after=40", str(seconds), sys.executable, "-m"]
    command += ["torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
    command += [f"--master-port={free_port()}", *map(str, arguments)]
    output = subprocess.PIPE if capture else None
    return subprocess.run(
        command, env=environment(**variables), stdout=output, stderr=subprocess.STDOUT, text=True
    )


if __name__ == "__main__":
    sys.exit(torchrun(int(sys.argv[1]), *sys.argv[2:], capture=False).returncode)
