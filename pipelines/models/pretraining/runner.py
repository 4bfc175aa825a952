"""From texts to a pretrained checkpoint."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pipelines.config import PRESETS, Names, as_names, check_choice
from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.files import PathLike
from pipelines.models.checkpoint import Recipe
from pipelines.models.pretraining.documents import UNITS, find_inputs
from pipelines.models.pretraining.settings import SIZES, Size, against_paper, new_bart
from pipelines.models.pretraining.tasks import (
    SPECIAL_TOKENS,
    TASKS,
    Batches,
    frequency_loss,
    validation_pairs,
)
from pipelines.models.training import folder
from pipelines.models.training.folder import Outcome
from pipelines.models.training.settings import (
    Schedule,
    announce_paper,
    check_positive,
    named_languages,
)
from pipelines.pretrained import require_models
from pipelines.stages.workers import job_count
from pipelines.tables.memory import Data, on_disk, texts_and_paths

_SHORTEST_WINDOW = 16


def pretrain(
    inputs: Data,
    out: PathLike,
    *,
    size: str | None = None,
    tasks: Names = None,
    max_steps: int | None = None,
    lang: Names = None,
    document: str = "auto",
    vocab_size: int | None = None,
    max_length: int | None = None,
    batch_size: int | None = None,
    micro_batch: int | None = None,
    learning_rate: float | None = None,
    warmup_steps: int | None = None,
    weight_decay: float | None = None,
    validate_every: int | None = None,
    save_every: int | None = None,
    precision: str = "auto",
    compile: str = "auto",
    preset: str = "default",
    device: str | None = None,
    jobs: int | None = None,
    seed: int = 0,
) -> Outcome:
    """Train a tokeniser and a BART from scratch. The same call resumes a stopped run.

    Args:
        inputs: Paths of text files, tables, folders, Wikipedia dumps or datasets. Or data in
            memory: a list of texts, or rows (a `datasets.Dataset` or `DatasetDict`, a DataFrame,
            a list of dicts) with a `text` column. Where there are splits, only train is read.
        out: The folder for the checkpoint with the lowest validation loss.
        size: "tiny", "small" (the default), "base" or "large". It sets the defaults below.
        tasks: Of "permutation", "infilling", "gap-sentences" and "next-segment". By default all.
        max_steps: The number of updates.
        lang: The languages to read. By default all.
        document: What a document of a text file is: a "line", a "block" up to a blank line, the
            whole "file", or "auto".
        vocab_size: Tokens in the vocabulary.
        max_length: The most tokens that the model reads or writes.
        batch_size: Examples in an update, over all processes.
        micro_batch: Examples on a device at once. By default 32; lower it to save memory.
        learning_rate: The peak learning rate.
        warmup_steps: Updates until the peak.
        weight_decay: AdamW's weight decay. By default 0.01.
        validate_every: Updates between validations.
        save_every: Updates between saves for resuming.
        precision: "bf16", "fp32", or "auto" for bf16 on a GPU that has it.
        compile: "on", "off", or "auto" to compile on a GPU from 2,000 updates.
        preset: "paper" makes "large", the size of NASCA and NASES, the default.
        device: "cpu", "cuda" or "cuda:N". By default a GPU if there is one.
        jobs: Worker processes for reading the texts. By default one for each core.
        seed: Seeds the weights, the batches and the noise.

    Returns:
        An `Outcome`, with the folder and the losses.

    Example:
        outcome = newssum.pretrain("cawiki.xml.bz2", "bart-ca", size="base", lang="ca")
    """
    given = {name: value for name, value in locals().items() if value is not None}
    check_choice("preset", preset, PRESETS)
    check_choice("document", document, UNITS)
    size = size or ("large" if preset == "paper" else "small")
    check_choice("size", size, tuple(SIZES))
    require_models()
    from pipelines.models.pretraining.corpus import (
        Encoding,
        for_transformers,
        open_corpus,
        prepare_corpus,
    )
    from pipelines.models.training.loop import TrainingRun, begin, fit
    from pipelines.models.training.processes import processes

    chosen = _chosen_tasks(as_names(tasks))
    shape = _with(SIZES[size], given)
    _check_size(shape)
    schedule = _with(_usual_schedule(shape), given)
    encoding = Encoding(shape.vocab_size, shape.max_length, tuple(named_languages(lang)), document)
    out, workers = Path(out), job_count(jobs)
    paper = against_paper(shape, chosen, schedule) if preset == "paper" else None

    items, table = texts_and_paths(inputs)
    paths = [item for item in items if isinstance(item, Path)]
    texts = [{"text": item} for item in items if isinstance(item, str)]
    if texts and paths:
        raise NewssumError(
            f"'{paths[0]}' looks like a path, and other inputs like texts: give only paths, or "
            "give the texts as rows, [{'text': ...}]."
        )

    with on_disk(texts or table) as saved, processes() as team:
        if paper:
            announce_paper(paper)
        place = team.device(device)  # a wrong name must not wait for hours of encoding
        found = team.on_main(lambda: find_inputs([saved] if saved else paths, out))
        with folder.claimed(out, team) as scratch:
            cache, in_use = scratch / "corpus", folder.has_weights(out)
            team.on_main(lambda: prepare_corpus(found, cache, encoding, workers, in_use))
            corpus = open_corpus(cache)
            identity = {
                "command": "pretrain",
                "size": {"name": size, **asdict(shape)},
                "tasks": chosen,
                "corpus": {"digest": corpus.digest, **corpus.counts},
                "paper": paper,
            }
            run = TrainingRun(
                out, identity, schedule, Recipe("", shape.max_length, shape.max_length)
            )
            if outcome := begin(run, team):
                return outcome
            log.info(
                f"{corpus.counts['train_tokens']:,} tokens in {len(corpus.train):,} windows, each "
                f"seen {shape.max_steps * shape.batch_size / len(corpus.train):,.2f} times."
            )
            validation = validation_pairs(corpus.held_out, chosen)
            model = new_bart(shape, corpus.tokenizer.get_vocab_size(), seed)
            tokenizer = for_transformers(corpus.tokenizer, shape.max_length)
            batch_at = Batches(corpus.train, chosen, shape.batch_size, seed)
            outcome = fit(run, team, place, model, tokenizer, batch_at, validation)
            if outcome.best_loss >= (floor := frequency_loss(validation)):
                log.warning(
                    f"The model predicts no better than token frequencies do (a loss of "
                    f"{floor:.2f}): raise --max-steps or --warmup-steps, or lower --learning-rate."
                )
            return outcome


def _chosen_tasks(names: Sequence[str]) -> list[str]:
    """In one fixed order, so that how they were listed does not change the run."""
    for name in names:
        check_choice("task", name, tuple(TASKS))
    return [name for name in TASKS if name in names or not names]


def _with(settings: Any, given: dict[str, Any]) -> Any:
    """The dataclass, with those of the call's keywords that are fields of it."""
    return replace(settings, **{name: given[name] for name in vars(settings) if name in given})


def _check_size(size: Size) -> None:
    check_positive("batch_size", size.batch_size)
    for option, value, least in (
        ("--vocab-size", size.vocab_size, 256 + len(SPECIAL_TOKENS)),
        ("--max-length", size.max_length, _SHORTEST_WINDOW),
    ):
        if value < least:
            raise NewssumError(f"{option} must be {least} or more, not {value}.")


def _usual_schedule(size: Size) -> Schedule:
    steps = size.max_steps
    interval = min(max(steps // 10, 100), 2000)
    # After a brief warm-up, a new BART can settle on token frequencies and never leave them.
    warmup = max(steps // 20, min(steps // 5, 100))
    return Schedule(
        steps,
        size.learning_rate,
        warmup,
        micro_batch=32,
        validate_every=interval,
        save_every=interval,
    )
