"""Two processes under torchrun, on loopback."""

import os
import socket
import subprocess
import sys


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}", *map(str, arguments)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(launch, capture_output=True, encoding="utf-8", env=os.environ | loopback)
    assert done.returncode == 0, done.stderr
    return done
