"""One model of a fine-tuning: its examples are encoded, and it is trained."""

import shutil
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from pipelines.console import log
from pipelines.corpus.view import TRAINING_SAMPLE
from pipelines.example import Example
from pipelines.models.checkpoint import PAPER_DECODING, Recipe, load_seq2seq, position_limit
from pipelines.models.inputs import Encoder, make_selector
from pipelines.models.system import Budget, Setup
from pipelines.models.training.data import Data, Pairs, encode, shuffled_batches
from pipelines.models.training.folder import Outcome, claimed
from pipelines.models.training.loop import fit
from pipelines.models.training.processes import Processes
from pipelines.models.training.run import Run, begin
from pipelines.models.training.settings import announce_paper
from pipelines.stages.fingerprint import fingerprint

_TOKENS = ("bos", "eos", "pad", "decoder_start", "forced_bos", "forced_eos")


def set_decoding(model: Any, tokenizer: Any, recipe: Recipe, paper: str | None) -> None:
    """Only the special tokens are inherited: the lengths of another task would mislead."""
    from transformers import GenerationConfig

    names = (f"{token}_token_id" for token in _TOKENS)
    settings: dict[str, Any] = {
        name: getattr(model.generation_config, name, None) for name in names
    }
    start = Encoder(tokenizer, model.config, recipe).start(recipe.languages[0])
    usual = {"num_beams": 4, "no_repeat_ngram_size": 3, "max_length": recipe.target_tokens + 1}
    settings |= start | (PAPER_DECODING[paper] if paper else usual)
    if limit := position_limit(vars(model.config)):
        for name in settings.keys() & {"min_length", "max_length"}:
            settings[name] = min(settings[name], limit)
    model.generation_config = GenerationConfig(**settings)
    if getattr(model.config, "task_specific_params", None):
        model.config.task_specific_params = None
    if start:
        # So that plain transformers frames a text with the code that the model was trained on.
        code = start["forced_bos_token_id"] or start["decoder_start_token_id"]
        for name in ("src_lang", "tgt_lang"):
            tokenizer.init_kwargs[name] = tokenizer.convert_ids_to_tokens(code)
            setattr(tokenizer, name, tokenizer.init_kwargs[name])


@dataclass(frozen=True)
class Job:
    run: Run
    # The checkpoint to start from.
    model: str
    data: Data
    batch_size: int
    paper: str | None


def train_job(job: Job, team: Processes, device: str | None, jobs: int | None) -> Outcome:
    run, data = job.run, job.data
    with claimed(run.out, team) as scratch:
        outcome = begin(run, team)
        if outcome is None:
            _announce(job)
            tokenizer, model = load_seq2seq(job.model)
            set_decoding(model, tokenizer, run.recipe, job.paper)
            store = scratch / "pairs" / fingerprint(run.identity, run.recipe, run.schedule.seed)
            team.on_main(lambda: _encode(job, tokenizer, model.config, store, device, jobs))
            training = Pairs(store / "train", data.training.count)
            batch_at = shuffled_batches(training, job.batch_size, run.schedule.seed)
            validation = Pairs(store / "validation", data.validation.count)
            outcome = fit(run, team, team.device(device), model, tokenizer, batch_at, validation)
        team.on_main(lambda: shutil.rmtree(scratch / "pairs", ignore_errors=True))
        return outcome


def _encode(
    job: Job, tokenizer: Any, config: Any, store: Path, device: str | None, jobs: int | None
) -> None:
    data, recipe = job.data, job.run.recipe

    def sample() -> list[Example]:
        """For a selector that learns, such as the ranker."""
        stride = -(-data.training.count // TRAINING_SAMPLE)
        return list(islice(data.training.read(), 0, None, stride))

    @cache
    def encoder() -> Encoder:
        preset = "paper" if job.paper else "default"
        setup = Setup(Budget(1), sample, preset, device, job.run.schedule.seed, jobs)
        selector = make_selector(recipe.selector, job.model, recipe, setup)
        return Encoder(tokenizer, config, recipe, selector)

    encode(data.validation, encoder, store / "validation")
    encode(data.training, encoder, store / "train")


def _announce(job: Job) -> None:
    run, data, recipe = job.run, job.data, job.run.recipe
    log.info(
        f"Training {run.out} on {data.training.count:,} examples ({', '.join(recipe.languages)}) "
        f"for {run.schedule.steps:,} steps, and validating on {data.validation.count:,}"
        f"{' held out from them' if data.about['held_out'] else ''}. "
        f"Selector: {recipe.selector or 'none'}. Prompt: {recipe.prompt!r}."
    )
    if job.paper:
        announce_paper(run.identity["paper"])
