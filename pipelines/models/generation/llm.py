"""`llm:NAME`: a local instruction model, prompted through its chat template."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig

from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.models.checkpoint import Recipe
from pipelines.models.generation.generator import (
    DTYPES,
    Generator,
    Source,
    check_room,
    choose_selector,
    in_batches,
    split_selector,
)
from pipelines.models.inputs import plain_ids, prompt_for, source_texts
from pipelines.models.system import Budget, Setup
from pipelines.pretrained import is_offline, load_tokenizer, load_weights, quiet_loading

PROMPT = (
    "Here is some news coverage.\n\n{text}\n\n"
    "Summarise it in {language}, in {length}. Reply with the summary alone."
)
_SOURCE_TOKENS = 4096
_TOKENS_A_SENTENCE = 80


@dataclass(frozen=True, kw_only=True)
class Instructed(Generator):
    """Its recipe's prompt is the whole chat, with "{text}" where the documents go."""

    gpu_batch, cpu_batch = 16, 2
    tokenizer: Any

    def prompt_ids(self, text: str, language: str) -> list[int]:
        """The chat and the text are tokenised apart, so that a page cannot end the user's turn."""
        chat = prompt_for(self.recipe, language).split("{text}")
        before, after = self.tokenizer(chat, add_special_tokens=False)["input_ids"]
        room = self.recipe.source_tokens - len(before) - len(after)
        if room < 1:
            raise NewssumError("The prompt leaves no room for the text: raise --source-tokens.")
        return [*before, *plain_ids(self.tokenizer, [text])[0][:room], *after]

    def summarize(self, examples: Sequence[Example]) -> Iterator[str]:
        model = load_weights(AutoModelForCausalLM, self.name, DTYPES[self.precision])
        model.to(self.device)
        stored = model.generation_config.eos_token_id
        ends = [*(stored if isinstance(stored, list) else [stored]), self.tokenizer.eos_token_id]
        ends = [token for token in dict.fromkeys(ends) if token is not None]
        # A fresh config, as the model's own would bring its sampling and its penalties.
        model.generation_config = GenerationConfig(
            eos_token_id=ends, pad_token_id=ends[0], **self.decoding
        )

        def decode(batch: list[Source]) -> list[str]:
            width = max(len(source.ids) for source in batch)
            gaps = [(width - len(source.ids), source.ids) for source in batch]
            ids = torch.tensor([ends[:1] * gap + row for gap, row in gaps], device=self.device)
            mask = ids.new_tensor([[0] * gap + [1] * len(row) for gap, row in gaps])
            made = model.generate(input_ids=ids, attention_mask=mask)[:, width:].tolist()
            answers = [
                row[: next((n for n, t in enumerate(row) if t in ends), None)] for row in made
            ]
            return self.tokenizer.batch_decode(
                answers, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )

        texts = zip(examples, source_texts(examples, self.selector), strict=True)
        sources = (Source(self.prompt_ids(text, example.language)) for example, text in texts)
        yield from in_batches(sources, decode, self.batch_size)


def load(argument: str, setup: Setup) -> Instructed:
    name, asked = split_selector(argument, setup)
    options, budget = setup.generation, setup.budget
    tokenizer = load_tokenizer(name)
    prompt = (options.prompt or PROMPT).replace("{length}", _length(budget))
    chat = _chat(name, tokenizer, prompt)
    with quiet_loading(name):
        config = AutoConfig.from_pretrained(name, local_files_only=is_offline(name))
    context = getattr(config.get_text_config(), "max_position_embeddings", 2 * _SOURCE_TOKENS)

    # Generous, so that the model ends its answer by itself.
    fitting = 2 * budget.size if budget.tokenizer else _TOKENS_A_SENTENCE * (budget.size + 1)
    fewest = options.min_tokens or 0
    most = options.max_tokens or max(min(fitting, context // 2), fewest)
    room = options.source_tokens or max(1, min(_SOURCE_TOKENS, context - most))
    check_room(name, room + most, context)
    decoding = {"do_sample": False, "min_new_tokens": fewest, "max_new_tokens": most}

    return Instructed.configured(
        name,
        Recipe(chat, room, most),
        choose_selector(asked, None, setup),
        decoding,
        setup,
        search=f"greedy, {fewest or 'up'} to {most} tokens out",
        prompt=prompt,
        tokenizer=tokenizer,
    )


def _length(budget: Budget) -> str:
    if budget.tokenizer:
        return f"about {max(1, round(0.75 * budget.size))} words"
    return "one sentence" if budget.size == 1 else f"{budget.size} sentences"


def _chat(name: str, tokenizer: Any, prompt: str) -> str:
    if prompt.count("{text}") != 1:
        raise NewssumError("--llm-prompt must hold {text} once, where the documents go.")
    if not tokenizer.chat_template:
        raise NewssumError(
            f"{name} has no chat template: give an instruction model, or use model:."
        )
    with quiet_loading(name):
        # Some templates write today's date, which would change the prompt overnight.
        return tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            strftime_now=date(2025, 1, 1).strftime,
        )
