"""The benchmark from top to bottom: test set, predictions, scores, tables, report."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pipelines.benchmark.cache import Cache, open_cache
from pipelines.benchmark.examples import (
    PAPER_BUDGET,
    StoredExamples,
    given_budget,
    holds_stories,
    mean_budget,
    open_tested,
    training_examples,
)
from pipelines.benchmark.measuring import measure
from pipelines.benchmark.predictions import (
    Run,
    files_to_write,
    named_files,
    predict,
    read_predictions,
    remove_stale,
    write_predictions,
)
from pipelines.benchmark.report import write_report
from pipelines.benchmark.results import Results, summarise
from pipelines.benchmark.tables import write_results
from pipelines.config import Names, as_names, check_choice
from pipelines.errors import NewssumError
from pipelines.files import PathLike
from pipelines.metrics import FAMILIES, Scoring, signature
from pipelines.models.registry import check_name, check_selector, generates, load_system
from pipelines.models.system import Generation, Setup
from pipelines.pretrained import require_models
from pipelines.stages.fingerprint import fingerprint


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
    _check(list(names.values()), given, families)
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

    with open_tested(dataset, split, lang, limit) as tested:
        view, examples = tested.view, tested.examples
        changed, gone = sum(example.changed for example in examples), len(view.gone)
        training = cache(lambda: training_examples(view, train, tested.whole, seed))
        matters = scoring.paper or any(map(generates, names.values()))
        stories = matters and holds_stories(tested)
        if budget is None and scoring.paper and stories:
            budget = PAPER_BUDGET
        elif budget is None:
            # From the training summaries where there are any, so that --limit does not move it.
            budget = mean_budget(("train" not in tested.splits and training()) or tested.whole)
        learnable = training if train or "train" in view.splits else None
        setup = Setup(budget, learnable, preset, device, seed, jobs, generation, stories)
        texts = [fingerprint(e.split, e.language, e.documents, e.summary) for e in examples]
        test = _test_signature(sorted(texts), changed, gone, setup)
        # Files of predictions do depend on the rows' order, as their ids may be row numbers.
        listing = _test_signature(texts, changed, gone, setup)
        own = [read_predictions(name, path, tested) for name, path in given.items()]

        with open_cache(folder) as kept:
            runs = _run_systems(names, setup, examples, kept) + own
            for each in runs:
                if each.name in files:
                    write_predictions(files[each.name], each, examples, listing, kept)
            scores = measure(runs, examples, families, scoring, kept)
            about = {
                "dataset": view.name,
                "examples": len(examples),
                "budget": str(budget),
                "systems": {each.name: _identity(each) for each in runs},
                "notes": _notes(runs, changed, gone, limit),
            }
            rows = summarise(runs, scores, examples, seed)
            results = Results(folder, f"{metrics_signature}|{test}", about, *rows)
            remove_stale(folder, listing, given, kept)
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


def _check(names: list[str], given: Mapping[str, Path], families: list[str]) -> None:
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


def _run_systems(
    names: Mapping[str, str], setup: Setup, examples: StoredExamples, kept: Cache
) -> list[Run]:
    loaded = {label: load_system(name, setup) for label, name in names.items()}
    # Each system is let go when it is done, so that a GPU holds one model at a time.
    return [predict(label, names[label], loaded.pop(label), examples, kept) for label in names]


def _identity(run: Run) -> dict[str, Any]:
    return {**run.about, "fingerprint": run.fingerprint, "oracle": run.oracle}


def _test_signature(rows: Sequence[str], changed: int, gone: int, setup: Setup) -> str:
    budget = f"{setup.budget.size}{'tok' if setup.budget.tokenizer else 'sent'}"
    return (
        f"test:{fingerprint(rows)[:12]}|n:{len(rows)}|changed:{changed}|gone:{gone}"
        f"|budget:{budget}|seed:{setup.seed}"
    )


def _notes(runs: Sequence[Run], changed: int, gone: int, limit: int | None) -> list[str]:
    notes = []
    if changed:
        notes.append(f"{changed:,} test rows have other text than their release names.")
    if gone:
        notes.append(f"{gone:,} test rows are left out, as a rebuild found no text for them.")
    if limit:
        notes.append(f"Only a sample of up to {limit} examples of each split and language.")
    for each in runs:
        if empty := sum(not text.strip() for text in each.predictions):
            notes.append(
                f"Empty predictions of {each.name}: {empty:,}. "
                "They score 0, and have no abstractivity."
            )
    for each in runs:
        kind, description = each.about["system"], each.about.get("description")
        if description or kind != each.name:
            notes.append(f"{each.name}: {description or kind}.")
    return notes
