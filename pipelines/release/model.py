"""The release of a trained model, or of a folder with one for each language."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from pipelines.corpus.folder import CARD, LEDGER
from pipelines.errors import NewssumError
from pipelines.files import PathLike, read_json, write_json, write_text
from pipelines.models.checkpoint import RECIPE, read_recipe
from pipelines.models.training.folder import RECORD, RESUME
from pipelines.release.addresses import shareable
from pipelines.release.model_card import Model, read_results, scores_of, write_model_card
from pipelines.release.secrets import VOCABULARIES, scrubbed

# A release holds what is named here and nothing else.
_SETTINGS = ("config.json", "generation_config.json", "tokenizer_config.json", RECIPE, RECORD)
_TOKENISER = (*VOCABULARIES, "spiece.model", "sentencepiece.bpe.model", "tokenizer.model")
_EXTRAS = ("special_tokens_map.json", "chat_template.jinja", "LICENSE", "NOTICE")
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def write_model_release(
    source: Path, folder: Path, repo: str | None, results: PathLike | None, allow_incomplete: bool
) -> list[str]:
    """Fills the empty `folder`, and returns messages for the user."""
    messages: list[str] = []
    benchmark = read_results(Path(results)) if results else None
    models = []
    for checkpoint in _checkpoints(source, allow_incomplete, messages):
        place = "" if checkpoint == source else checkpoint.name
        copy = folder / place
        messages += _copy(checkpoint, copy)
        record = read_json(copy / RECORD) if (copy / RECORD).exists() else {}
        scores = scores_of(benchmark, checkpoint) if benchmark else []
        if benchmark and not scores:
            messages.append(f"{results} has no scores for the model in {checkpoint}.")
        models.append(Model(place, read_recipe(copy), record, scores))
    if benchmark and not any(model.scores for model in models):
        raise NewssumError(
            f"{results} has no scores for these very weights: run `newssum benchmark` with "
            "--systems model:FOLDER again, or leave --results out."
        )
    write_model_card(folder, models, repo or source.resolve().name)
    # The benchmark's settings reach the card too.
    write_text(folder / CARD, shareable((folder / CARD).read_text(encoding="utf-8")))
    return messages


def _checkpoints(source: Path, allow_incomplete: bool, messages: list[str]) -> list[Path]:
    def holds_run(path: Path) -> bool:
        return (path / "config.json").is_file() or (path / RESUME).is_dir()

    runs = [source] if holds_run(source) else sorted(filter(holds_run, source.glob("[!.]*")))
    if not runs or any(not re.fullmatch(r"[a-z]{2,3}(-\w+)?", r.name) for r in runs if r != source):
        raise NewssumError(
            f"{source} has neither a dataset's {LEDGER} nor a model's config.json: "
            "give the --out of a build or of a training run."
        )
    running = [run for run in runs if (run / RESUME).is_dir() and not (run / RECORD).exists()]
    if running and (running == runs or not allow_incomplete):
        other = "" if running == runs else ", or pass --allow-incomplete to leave it out"
        raise NewssumError(f"Training in {running[0]} has not ended: run it again{other}.")
    messages += [f"{run} is left out: its training has not ended." for run in running]
    return [run for run in runs if run not in running]


def _copy(checkpoint: Path, copy: Path) -> Iterator[str]:
    if not any((checkpoint / name).is_file() for name in _TOKENISER):
        raise NewssumError(f"{checkpoint} has no tokeniser: save one there.")
    copy.mkdir(exist_ok=True)
    for name in (*_weight_files(checkpoint), *_SETTINGS, *_TOKENISER, *_EXTRAS):
        if (checkpoint / name).is_file():
            shutil.copyfile(checkpoint / name, copy / name)
    for name in _SETTINGS:
        if (copy / name).exists():
            stored = read_json(copy / name)
            if (clean := scrubbed(stored)) != stored:
                write_json(copy / name, clean)
                yield f"Local paths or credentials were taken out of the release's {name}."


def _weight_files(checkpoint: Path) -> list[str]:
    for name in _WEIGHTS:
        if (checkpoint / name).is_file():
            return [name]
        if (index := checkpoint / f"{name}.index.json").is_file():
            shards = sorted(set(read_json(index).get("weight_map", {}).values()))
            if shards and all(Path(s).name == s and (checkpoint / s).is_file() for s in shards):
                return [index.name, *shards]
    raise NewssumError(f"{checkpoint} lacks its weights, or some of them: restore them.")
