"""The benchmark from top to bottom: test set, predictions, scores, tables, report."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pipelines.benchmark.budget import PAPER_BUDGET, given_budget, mean_budget
from pipelines.benchmark.cache import Cache, open_cache
from pipelines.benchmark.examples import (
    holds_stories,
    tested_examples,
    training_examples,
)
from pipelines.benchmark.export import write_results
from pipelines.benchmark.measuring import measure
from pipelines.benchmark.metrics import FAMILIES, Scoring, signature
from pipelines.benchmark.prediction_files import (
    files_to_write,
    named_files,
    remove_stale,
    write_predictions,
)
from pipelines.benchmark.predictions import Run, predict, read_predictions
from pipelines.benchmark.report import write_report
from pipelines.benchmark.results import Results, summarise
from pipelines.benchmark.stored import StoredExamples, stored
from pipelines.config import Names, as_names, check_choice
from pipelines.corpus.example import Example
from pipelines.corpus.fingerprint import fingerprint
from pipelines.corpus.view import open_view
from pipelines.errors import NewssumError
from pipelines.files import PathLike
from pipelines.models.loading import require_models, weights_fingerprint
from pipelines.models.registry import check_name, check_selector, generates, load_system
from pipelines.models.system import Generation, Setup


def run(
    dataset: PathLike,
    systems: Names = None,
    *,
    out: PathLike,
    predictions: Mapping[str, PathLike] | PathLike | Iterable[PathLike] | None = None,
    metrics: Names = None,
    split: Names = None,
    lang: Names = None,
    limit: int | None = None,
    train: PathLike | None = None,
    sentences: int | None = None,
    tokens: int | None = None,
    tokenizer: str | None = None,
    preset: str = "default",
    stem: bool = False,
    bertscore_model: str | None = None,
    bertscore_layer: int | None = None,
    device: str | None = None,
    jobs: int | None = None,
    seed: int = 0,
    generation: Generation | None = None,
) -> Results:
    """Score `systems`, and the files in `predictions`, on the dataset's test splits."""
    names, folder = labelled_systems(systems), Path(out)
    families = as_names(metrics) or ["rouge", "abstractivity"]
    given = named_files(predictions)
    _check(list(names.values()), given, families, limit)
    generation = generation or Generation()
    check_selector(generation.selector or "none")
    budget = given_budget(sentences, tokens, tokenizer)
    files = files_to_write(folder, list(names), given)
    model = bertscore_model or Scoring.bertscore_model
    scoring = Scoring(
        preset, stem, bertscore_model=model, bertscore_layer=bertscore_layer, device=device
    )
    # Now, so that a fault in the metrics' settings does not wait for hours of generation.
    metrics_signature = signature(families, scoring)

    view = open_view(dataset)
    with stored(tested_examples(view, as_names(split), as_names(lang), limit)) as examples:
        changed, gone = sum(example.changed for example in examples), len(view.gone)
        training = cache(lambda: training_examples(view, train, examples, seed))
        matters = scoring.paper or any(map(generates, names.values()))
        stories = matters and holds_stories(view, examples)
        if budget is None and scoring.paper and stories:
            budget = PAPER_BUDGET
        elif budget is None:
            # From the training summaries where there are any, so that --limit does not move it.
            budget = mean_budget((examples[0].split != "train" and training()) or examples)
        learnable = training if train or "train" in view.splits else None
        setup = Setup(budget, learnable, preset, device, seed, jobs, generation, stories)
        test = _test_signature(examples, changed, gone, setup)
        narrowed = bool(limit or lang or split)
        own = [read_predictions(name, path, examples, narrowed) for name, path in given.items()]

        with open_cache(folder) as kept:
            made, weights, settings = _run_systems(names, setup, examples, kept)
            runs = made + own
            for each in runs:
                if each.name in files:
                    write_predictions(files[each.name], each, examples, test, kept)
            scores = measure(runs, examples, families, scoring, kept)
            about = {
                "dataset": view.name,
                "examples": len(examples),
                "systems": {r.name: _identity(r, weights) for r in runs},
                "notes": _notes(runs, changed, gone, limit) + settings,
            }
            rows = summarise(runs, scores, examples, seed)
            results = Results(folder, f"{metrics_signature}|{test}", about, *rows)
            remove_stale(folder, test, given, kept)
            write_results(results)
            write_report(results, runs, scores, examples, seed)
    return results


def labelled_systems(systems: Names) -> dict[str, str]:
    """Each system under its name in the results, which LABEL=SYSTEM sets."""
    found: dict[str, str] = {}
    for entry in as_names(systems):
        label, equals, name = entry.partition("=")
        if not (label and equals) or ":" in label:
            label = name = entry
        if found.setdefault(label, name) != name:
            raise NewssumError(f"Two systems are labelled {label}: rename one.")
    return found


def _check(
    names: list[str], given: Mapping[str, Path], families: list[str], limit: int | None
) -> None:
    if not (names or given):
        raise NewssumError(
            "Name something to score: --systems lead,centroid or --predictions FILE."
        )
    for name in names:
        check_name(name)
    for family in families:
        check_choice("metric", family, FAMILIES)
    if "bertscore" in families:
        require_models()
    if limit is not None and limit < 1:
        raise NewssumError(f"--limit must be 1 or more, not {limit}.")


def _run_systems(
    names: Mapping[str, str], setup: Setup, examples: StoredExamples, kept: Cache
) -> tuple[list[Run], dict[str, str], list[str]]:
    """The runs, each model's digest by its label, and a note of each model's settings."""
    loaded = {label: load_system(name, setup) for label, name in names.items()}
    settings = [f"{n}: {s.description}." for n, s in loaded.items() if hasattr(s, "description")]
    weights = {
        label: weights_fingerprint(system.name)
        for label, system in loaded.items()
        if names[label].startswith("model:") and hasattr(system, "name")
    }
    # Each system is let go when it is done, so that a GPU holds one model at a time.
    runs = [predict(label, loaded.pop(label), examples, kept) for label in names]
    return runs, weights, settings


def _identity(run: Run, weights: Mapping[str, str]) -> dict[str, Any]:
    # A model's card takes its scores by the digest of its weights.
    digest = {"weights": weights[run.name]} if run.name in weights else {}
    return {"fingerprint": run.fingerprint, "oracle": run.oracle, **digest}


def _test_signature(examples: Sequence[Example], changed: int, gone: int, setup: Setup) -> str:
    rows = [fingerprint(e.split, e.language, e.documents, e.summary) for e in examples]
    budget = f"{setup.budget.size}{'tok' if setup.budget.tokenizer else 'sent'}"
    return (
        f"test:{fingerprint(rows)[:12]}|n:{len(examples)}|changed:{changed}|gone:{gone}"
        f"|budget:{budget}|seed:{setup.seed}"
    )


def _notes(runs: Sequence[Run], changed: int, gone: int, limit: int | None) -> list[str]:
    notes = []
    if changed:
        notes.append(f"{changed:,} test rows have other text than their release names.")
    if gone:
        notes.append(f"{gone:,} test rows are left out, as a rebuild found no text for them.")
    if limit:
        notes.append(f"Only the first {limit} examples of each split and language.")
    for each in runs:
        if empty := sum(not text.strip() for text in each.predictions):
            notes.append(
                f"Empty predictions of {each.name}: {empty:,}. "
                "They score 0, and have no abstractivity."
            )
    return notes
