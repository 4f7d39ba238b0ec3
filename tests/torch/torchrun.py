"""`torchrun` on loopback. Left to itself, its store would listen on every interface."""

import os
import socket
import sys

from torch.distributed import TCPStore, run

HOST = "127.0.0.1"

if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    listener = socket.create_server((HOST, 0))
    port = listener.getsockname()[1]
    # torchrun's store is multi-tenant too, so it takes this server and starts none.
    store = TCPStore(
        HOST, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
    )
    run.main([f"--master-addr={HOST}", f"--master-port={port}", *sys.argv[1:]])
