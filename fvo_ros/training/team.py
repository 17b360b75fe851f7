"""The processes of one run: a single one, or those that torchrun starts."""

import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

# Imported late, by an optimiser, this would keep the group's threads alive, and they can abort a process as it exits.
import torch.distributed.nn
from torch import Tensor


class Team:
    def __init__(self) -> None:
        self.rank, self.size, self.local_rank, self.machine = (
            int(os.environ.get(name, usual))
            for name, usual in [("RANK", 0), ("WORLD_SIZE", 1), ("LOCAL_RANK", 0), ("GROUP_RANK", 0)]
        )
        self.leads = self.rank == 0
        self.device = torch.device("cuda", self.local_rank) if torch.cuda.is_available() else torch.device("cpu")

    def __enter__(self) -> "Team":
        cuda = self.device.type == "cuda"
        if cuda:
            torch.cuda.set_device(self.device)
        if self.size > 1:
            # The others wait while one reads the recordings, which can take hours.
            dist.init_process_group("nccl" if cuda else "gloo", timeout=timedelta(days=1))
        return self

    def __exit__(self, *_: object) -> None:
        if self.size > 1:
            dist.destroy_process_group()

    def wait(self) -> None:
        if self.size > 1:
            dist.barrier()

    def from_leader(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def gather(self, value: Any) -> list[Any]:
        """Everyone's value, for the leader."""
        values = [value] * self.size
        if self.size > 1:
            dist.gather_object(value, values if self.leads else None)
        return values

    def average(self, tensors: list[Tensor]) -> None:
        """In place. One flat buffer keeps the order of the sums the same in every step, and after a resume."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            dist.all_reduce(flat)
            for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors])):
                tensor.copy_(mean.view(tensor.shape))
