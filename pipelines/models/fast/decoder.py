"""Decode one token for every beam, without copying any cache between beams.

An example's beams are the queries of one attention. They share the source's keys and values, and
one cache of everything that any of them has written; a mask says which entries are whose past.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from pipelines.models.fast.layers import Block, Layer, attend, dense, run_layer, split_heads
from pipelines.models.fast.network import Transformer, padded_head

_GROWTH = 32
# Fused attention copies a mask whose width is not a multiple of this.
ALIGNMENT = 16


class Decoder:
    def __init__(
        self, network: Transformer, sources: Tensor, lengths: Tensor, beams: int, longest: int
    ) -> None:
        self._network, self._beams, self._step = network, beams, 0
        self._style = style = network.decoder.style
        self._layers = [_merged(layer, style.dtype) for layer in network.decoder.layers]
        self._head = padded_head(network.head, network.head_bias, style.dtype)
        self._padding = network.padding_mask(lengths, sources.shape[1])
        encoded = network.encoder.run(network.embed(sources), self._padding)
        self._memory = [
            torch.stack(split_heads(dense(encoded, layer.memory, style), 2, style))
            for layer in self._layers
            if layer.memory
        ]
        self._cache = [memory[:, :, :, :0] for memory in self._memory]
        self._past = sources.new_zeros((len(sources), beams, 0), dtype=torch.bool)
        self._itself = torch.eye(beams, dtype=torch.bool, device=sources.device)
        self._positions = torch.arange(longest, device=sources.device)
        bias = network.decoder.bias(longest + ALIGNMENT)
        self._bias = None if bias is None else bias.repeat_interleave(beams, -1)

    def log_probabilities(self, tokens: Tensor) -> Tensor:
        """From each beam's last token, [examples, beams], to [examples, beams, vocabulary]."""
        style, stack, step = self._style, self._network.decoder, self._step
        start, end = step * self._beams, (step + 1) * self._beams
        if end > self._past.shape[-1]:
            self._grow()
        self._past[:, :, start:end] = self._itself
        width = end + -end % ALIGNMENT
        bias = 0.0 if self._bias is None else self._bias[:, :, step : step + 1, :width]
        mask = torch.where(self._past[:, None, :, :width], bias, -torch.inf).to(style.dtype)

        def attend_self(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            cache[0, :, :, start:end], cache[1, :, :, start:end] = key, value
            return attend(query, cache[0, :, :, :width], cache[1, :, :, :width], mask, style)

        def attend_memory(query: Tensor) -> Tensor:
            return attend(query, memory[0], memory[1], self._padding, style)

        # Scores that are not finite can pick the output layer's padding.
        tokens = tokens.clamp(max=len(self._network.head) - 1)
        x = stack.enter(self._network.embed(tokens), self._positions[step : step + 1])
        for number, layer in enumerate(self._layers):
            cache, memory = self._cache[number], self._memory[number]
            x = run_layer(x, layer, style, attend_self, attend_memory)
        self._step += 1
        logits = dense(stack.leave(x) * self._network.head_scale, self._head, style)
        return logits.float().log_softmax(-1)

    def follow(self, parents: Tensor) -> None:
        """Each beam now continues the beam that `parents` names."""
        self._past = self._past.take_along_dim(parents[:, :, None], 1)

    def keep(self, examples: Tensor) -> None:
        self._padding, self._past = self._padding[examples], self._past[examples]
        for tensors in (self._memory, self._cache):
            for number, tensor in enumerate(tensors):
                tensors[number] = tensor[:, examples]

    def _grow(self) -> None:
        entries = _GROWTH * self._beams
        self._past = F.pad(self._past, (0, entries))
        # One layer at a time, so that the old and the new cache never both stand whole.
        for number, cache in enumerate(self._cache):
            self._cache[number] = F.pad(cache, (0, 0, 0, entries))


def _merged(layer: Layer, dtype: torch.dtype) -> Layer:
    def block(old: Block) -> Block:
        return Block(old.norm, old.into.merged(dtype), old.out.merged(dtype))

    cross = block(layer.cross) if layer.cross else None
    return Layer(block(layer.attention), block(layer.feed_forward), cross, layer.memory)
