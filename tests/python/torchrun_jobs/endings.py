"""Jobs of three ranks that end in some odd way: endings.py NAME STORE RANK ROUTE"""

import os
import signal
import sys
import threading

import torch
import torch.distributed as dist

import dtpack

NAME, STORE, RANK, ROUTE = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]


def dead_rank():
    """Rank 0 loses it in a collective, and rank 1 in a receive."""
    if RANK == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        comm.all_reduce(torch.ones(9)) if RANK == 0 else comm.recv(torch.ones(9), 2)
    except dtpack.Error as error:
        print(error.code, error)


def dropped_send(keep=lambda request: None):
    """The sender is at its end before the receive begins."""
    x = torch.arange(3_000_000.0)
    if RANK == 0:
        keep(comm.isend(x, 1))
    dist.barrier()
    if RANK == 1:
        y = torch.empty_like(x)
        comm.recv(y, 0)
        print("equal" if torch.equal(x, y) else "different")


def held_send():
    dropped_send(lambda request: globals().update(request=request))


def receive_left_behind():
    comm.irecv(torch.ones(1), (RANK + 1) % 3).cancel()
    dist.barrier()
    dist.destroy_process_group()


def interrupted():
    if RANK == 0:
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            comm.recv(torch.ones(1), 1)
        except KeyboardInterrupt:
            print("interrupted")
    dist.barrier()


def forked():
    global comm
    if os.fork() == 0:
        try:
            comm.send(torch.ones(1), (RANK + 1) % 3)
        except ValueError as error:
            print(error, flush=True)
        del comm
        os._exit(0)
    os.wait()
    comm.barrier()


def second_group():
    dist.barrier()
    dist.destroy_process_group()
    dist.init_process_group("gloo", f"file://{STORE}.2", rank=RANK, world_size=3)
    x = torch.ones(1)
    dtpack.Comm.from_torch(shared_memory=ROUTE == "shared_memory").all_reduce(x)
    print("sum", x.item())
    dist.barrier()


dist.init_process_group("gloo", f"file://{STORE}", rank=RANK, world_size=3)
comm = dtpack.Comm.from_torch(shared_memory=ROUTE == "shared_memory")
comm.barrier()
dist.barrier()
globals()[NAME]()
