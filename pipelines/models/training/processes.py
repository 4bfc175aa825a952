"""The processes that train together, under torchrun or `accelerate launch`."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.pretrained import pick_device

Result = TypeVar("Result")

# The others wait while the main process encodes a whole corpus.
_TIMEOUT = timedelta(days=1)


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    # A gloo group, for small messages and for waits that would time NCCL out.
    group: Any = None

    @property
    def main(self) -> bool:
        return self.rank == 0

    def on_main(self, work: Callable[[], Result]) -> Result:
        """The main process does `work` while the others wait. All get its result or its error."""
        if self.count == 1:
            return work()
        message: list[Any] = [None, None]
        if self.main:
            try:
                message[0] = work()
            except (NewssumError, OSError) as error:
                message[1] = error
        dist.broadcast_object_list(message, 0, group=self.group)
        if message[1]:
            raise message[1]
        return message[0]

    def total(self, *values: float) -> list[float]:
        sums = torch.tensor(values, dtype=torch.float64)
        if self.count > 1:
            dist.all_reduce(sums, group=self.group)
        return sums.tolist()

    def device(self, name: str | None) -> torch.device:
        if self.count == 1 or not _uses_gpus(name):
            device = pick_device(name)
        elif name in (None, "cuda"):
            device = pick_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        else:
            raise NewssumError(f"Each process takes its own GPU: give --device cuda, not {name}.")
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
        return device


@contextmanager
def processes() -> Iterator[Processes]:
    """Joins the launcher's other processes, if there are any."""
    if not dist.is_initialized():
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            yield Processes()
            return
        dist.init_process_group("cpu:gloo,cuda:nccl" if _uses_gpus(None) else "gloo")
        # Kept for later runs: in a second start, a quick process reads the first one's addresses.
        atexit.register(_leave)
    group = dist.new_group(backend="gloo", timeout=_TIMEOUT)
    team, silent = Processes(dist.get_rank(), dist.get_world_size(), group), log.disabled
    log.disabled = silent or not team.main
    try:
        yield team
    finally:
        log.disabled = silent
        dist.destroy_process_group(group)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _uses_gpus(name: str | None) -> bool:
    return name.startswith("cuda") if name else torch.cuda.is_available()
