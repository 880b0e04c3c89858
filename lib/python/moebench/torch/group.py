"""Starts torch.distributed among ranks that MPI has launched."""

from __future__ import annotations

import atexit
import os
import socket
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch.distributed import TCPStore  # type: ignore[attr-defined]


def start_process_group(rank: int, ranks: int, all_gather: Callable[[bytes], list[bytes]]) -> None:
    """Makes the default group, with Gloo for the host and NCCL for GPUs, unless it exists."""
    if dist.is_initialized():
        if (dist.get_rank(), dist.get_world_size()) != (rank, ranks):
            raise RuntimeError(
                f"MPI's rank {rank} of {ranks} is rank {dist.get_rank()} of "
                f"{dist.get_world_size()} in torch.distributed; start both on the same ranks"
            )
        return
    hosts = all_gather(socket.gethostname().encode())
    one_host = len(set(hosts)) == 1
    if one_host:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    address = "127.0.0.1" if one_host else hosts[0].decode()

    # Left to itself the store listens on every interface, and on a port that must be known.
    listener, port = None, 0
    if rank == 0:
        server = socket.create_server((address if one_host else "", 0))
        port = server.getsockname()[1]
        listener = server.detach()
    port = int(all_gather(b"%d" % port)[0])
    store = TCPStore(address, port, ranks, is_master=rank == 0, master_listen_fd=listener)
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks)
    atexit.register(_end_process_group)


def _end_process_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
