"""One AdamW update, as transformers' Trainer makes it, without ever waiting for the GPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor

from pipelines.models.fast.architectures import network_of
from pipelines.models.fast.batches import IGNORED, Batch, Pair, batch_of
from pipelines.models.fast.biased_attention import TILE
from pipelines.models.fast.graphs import Graphs
from pipelines.models.fast.loss import network_loss, stock_loss


class Stepper:
    """Trains an fp32 model in place. `compile` also replays the passes as CUDA graphs on a GPU."""

    def __init__(
        self, model: Any, weight_decay: float, max_grad_norm: float, bf16: bool, compile: bool
    ) -> None:
        self._model, self._max_grad_norm = model, max_grad_norm
        dtype = torch.bfloat16 if bf16 else torch.float32
        self._network = network_of(model, dtype, training=True)
        self._loss: Callable[[Batch], Tensor] = partial(stock_loss, model, dtype)
        self._held_out_loss = self._loss
        if self._network:
            self._loss = partial(network_loss, self._network, compile)
        if still := network_of(model, dtype, training=False):
            self._held_out_loss = partial(network_loss, still, False)
        if compile:
            # Code compiled for an earlier model would make this one's constants variables.
            torch.compiler.reset()
        replayed = compile and self._network and model.device.type == "cuda"
        self._graphs = Graphs(self._add_gradients, model.device) if replayed else None

        named = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
        self._parameters = [parameter for _, parameter in named]
        self._sums = _shared_gradients(self._parameters)
        self._gradients = [parameter.grad for parameter in self._parameters]
        decayed = [p.ndim > 1 and "bias" not in name for name, p in named]
        groups = [
            {"params": [p for p, d in zip(self._parameters, decayed, strict=True) if d == decays]}
            | {"weight_decay": weight_decay if decays else 0.0}
            for decays in (True, False)
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=True)

    def step(self, batches: Sequence[Sequence[Pair]], learning_rate: float, seed: int) -> Tensor:
        """The mean token loss over every process's micro-batches, or NaN if training diverged."""
        if not self._model.training:
            self._model.train()
        work = [(self._batch(pairs), n == 0) for n, pairs in enumerate(filter(len, batches))]
        if self._graphs:
            # Recording draws random numbers and overwrites the sums, so it comes before both.
            for batch, first in work:
                self._graphs.record(batch, first)
        rank = distributed.get_rank() if distributed.is_initialized() else 0
        torch.manual_seed((seed * 1_000_003 + rank) % 2**63)
        for batch, first in work:
            (self._graphs.replay if self._graphs else self._add_gradients)(batch, first)
        if not work:
            self._sums.zero_()
        if distributed.is_initialized():
            distributed.all_reduce(self._sums)

        loss, tokens = self._sums[-2:]
        norm = torch.nn.utils.get_total_norm(self._gradients) / tokens
        clipped = (self._max_grad_norm / (norm + 1e-6)).clamp(max=1) if self._max_grad_norm else 1
        # The fused optimiser divides by this as it reads the gradients, which saves a pass.
        self.optimizer.grad_scale = tokens / clipped  # type: ignore[attr-defined]
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.step()
        return torch.where((loss + norm).isfinite(), loss / tokens, torch.nan)

    @torch.no_grad()
    def evaluate(self, pairs: Sequence[Pair]) -> tuple[float, int]:
        """The summed loss without dropout, and the number of target tokens."""
        self._model.eval()
        batch = self._batch(pairs)
        return float(self._held_out_loss(batch)), sum(len(target) for _, target in pairs)

    def _batch(self, pairs: Sequence[Pair]) -> Batch:
        if self._network:
            self._network.check_length(max(len(ids) for pair in pairs for ids in pair))
        device = self._model.device
        # A GPU plans attention, and records a graph, anew for each shape.
        batch = batch_of(pairs, self._model, TILE if self._network and device.type == "cuda" else 1)
        if device.type != "cuda":
            return Batch(*(tensor.to(device) for tensor in batch))
        return Batch(*(tensor.pin_memory().to(device, non_blocking=True) for tensor in batch))

    def _add_gradients(self, batch: Batch, first: bool) -> None:
        loss = self._loss(batch)
        found = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        totals = torch.stack([loss.detach(), (batch.labels != IGNORED).sum()])
        add = torch._foreach_copy_ if first else torch._foreach_add_
        add([*self._gradients, self._sums[-2:]], [*found, totals])


def _shared_gradients(parameters: list[Tensor]) -> Tensor:
    """One buffer for all gradients, then the loss and the token count: one message sums it all."""
    # Each starts on a 16-byte boundary, which the fused optimiser's fast path needs.
    sizes = [parameter.numel() + -parameter.numel() % 4 for parameter in parameters]
    sums = parameters[0].new_zeros(sum(sizes) + 2)
    for parameter, part in zip(parameters, sums[:-2].split(sizes), strict=True):
        parameter.grad = part[: parameter.numel()].view_as(parameter)
    return sums
