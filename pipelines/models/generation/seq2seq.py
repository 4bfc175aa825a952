"""`model:NAME_OR_PATH`: a sequence-to-sequence checkpoint, or a folder with one per language."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from pipelines.corpus.example import Example
from pipelines.corpus.fingerprint import fingerprint
from pipelines.errors import NewssumError
from pipelines.models.checkpoint import (
    load_seq2seq,
    position_limit,
    read_config,
    read_recipe,
)
from pipelines.models.fast.search import generate
from pipelines.models.generation.batching import Source, in_batches
from pipelines.models.generation.choices import (
    DTYPES,
    check_room,
    choose_selector,
    split_selector,
)
from pipelines.models.generation.decoding import decoding_settings, described
from pipelines.models.generation.settled import Settled
from pipelines.models.inputs import Encoder, source_texts
from pipelines.models.system import Setup
from pipelines.tables.languages import language_code

_GPU_BATCH, _CPU_BATCH = 256, 8


@dataclass(frozen=True)
class Checkpoint(Settled):
    def summarize(self, examples: Sequence[Example]) -> Iterator[str]:
        tokenizer, model = load_seq2seq(self.name)
        model.to(self.device, getattr(torch, DTYPES[self.precision]))
        encoder = Encoder(tokenizer, model.config, self.recipe)
        # Only mBART starts each language in its own way, and so needs batches of one language.
        groups = {e.language: e.language if encoder.has_language_codes else "" for e in examples}
        starts = {group: encoder.start(language) for language, group in groups.items()}

        def decode(batch: list[Source]) -> list[str]:
            # transformers fills what a config leaves open from the model's own.
            model.generation_config = GenerationConfig(**self.decoding | starts[batch[0].group])
            made = generate(model, [source.ids for source in batch], model.generation_config)
            return tokenizer.batch_decode(
                made, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )

        # The selector runs once over all examples, so it starts its workers or its model once.
        texts = source_texts(examples, self.selector)
        sources = (
            Source(encoder.sources([replace(e, documents=(text,))])[0], groups[e.language])
            for e, text in zip(examples, texts, strict=True)
        )
        yield from in_batches(sources, decode, self.batch_size)


@dataclass(frozen=True)
class PerLanguage:
    folder: str
    checkpoints: dict[str, Checkpoint]
    fingerprint: str
    reads_reference: bool
    about: dict[str, Any]

    def summarize(self, examples: Sequence[Example]) -> Iterator[str]:
        left = Counter(example.language for example in examples)
        if missing := sorted(left.keys() - self.checkpoints.keys()):
            raise NewssumError(
                f"{self.folder} has no checkpoint for {', '.join(missing)}: train one, or keep to "
                f"--lang {','.join(self.checkpoints)}."
            )
        made = {
            language: self.checkpoints[language].summarize(
                [example for example in examples if example.language == language]
            )
            for language in left
        }
        for example in examples:
            yield next(made[example.language])
            left[example.language] -= 1
            # A model is loaded at its language's first example, and let go after its last.
            if not left[example.language]:
                del made[example.language]


def load(argument: str, setup: Setup) -> Checkpoint | PerLanguage:
    name, selector = split_selector(argument, setup)
    configs = [] if Path(name, "config.json").exists() else Path(name).glob("*/config.json")
    parts = {
        folder.name: _checkpoint(str(folder), selector, setup)
        for folder in sorted(config.parent for config in configs)
        if _is_named_after_its_language(folder)
    }
    if not parts:
        return _checkpoint(name, selector, setup)
    abouts = {language: part.about for language, part in parts.items()}
    description = "; ".join(f"{code}: {about['description']}" for code, about in abouts.items())
    return PerLanguage(
        name,
        parts,
        fingerprint({language: part.fingerprint for language, part in parts.items()}),
        any(part.reads_reference for part in parts.values()),
        {"model": name, "languages": abouts, "description": description},
    )


def _is_named_after_its_language(folder: Path) -> bool:
    # A dataset's own code need not be one that `language_code` knows or would choose.
    return language_code(folder.name) == folder.name or read_recipe(folder).languages == (
        folder.name,
    )


def _checkpoint(name: str, asked: str | None, setup: Setup) -> Checkpoint:
    options, recipe = setup.generation, read_recipe(name)
    limit = position_limit(read_config(name))
    recipe = replace(recipe, source_tokens=options.source_tokens or recipe.source_tokens)
    check_room(name, recipe.source_tokens, limit)
    decoding = decoding_settings(name, recipe, limit, setup)
    return Checkpoint.settle(
        name,
        recipe,
        choose_selector(asked, recipe.selector, setup),
        decoding,
        setup,
        gpu_batch=_GPU_BATCH,
        cpu_batch=_CPU_BATCH,
        search=described(decoding),
        prompt=recipe.prompt,
    )
