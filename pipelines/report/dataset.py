"""Describe a dataset: statistics.json, report.html and the card."""

from pathlib import Path
from typing import Any

from pipelines.benchmark.budget import given_budget
from pipelines.config import as_names
from pipelines.console import log
from pipelines.corpus.card import write_card
from pipelines.corpus.folder import LEDGER, REPORT, STATISTICS, Dataset, open_dataset
from pipelines.corpus.statistics import Sampling, compute_statistics, stored_statistics
from pipelines.corpus.statistics.leaks import leaks_found
from pipelines.errors import NewssumError
from pipelines.files import PathLike, write_json, write_text
from pipelines.models.registry import check_selector
from pipelines.report import dataset_tables
from pipelines.report.dataset_examples import dropped_examples, rows_to_read
from pipelines.report.page import render


def report(
    folder: PathLike,
    selector: str | list[str] | None = None,
    sentences: int | None = None,
    tokens: int | None = None,
    tokenizer: str | None = None,
    sample: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> dict[str, Any]:
    """Rewrite a dataset's statistics.json and report.html, and return the statistics.

    `selector` names extractive systems, with commas; `sample` is in rows per language.
    """
    budget = given_budget(sentences, tokens, tokenizer)
    sampling = Sampling(sample, seed, _selectors(selector), budget or Sampling.budget)
    if budget and not sampling.selectors:
        raise NewssumError("--sentences and --tokens are a selector's budget: give --selector.")
    if sample is not None and sample < 1:
        raise NewssumError(f"--sample must be 1 or more, not {sample}.")
    dataset = open_dataset(folder)
    if not dataset.ledger.get("with_text", True):
        raise NewssumError(
            f"{dataset.folder} is a release without the publishers' text, so it cannot be "
            f"measured: read its {REPORT}, or run `newssum rebuild` on it first."
        )
    dataset.verify()
    statistics = _measure(dataset, sampling, jobs, dataset)
    _write_page(dataset, statistics)
    return statistics


def write_description(
    dataset: Dataset,
    jobs: int | None = None,
    earlier: Dataset | None = None,
    selector: str | None = None,
    leaks_fail: bool = False,
) -> dict[str, Any]:
    """Write all three files, with the statistics of `earlier` where they still hold.

    This is also every build's last check: leaks between splits fail it, or go into its ledger.
    """
    statistics = _measure(dataset, Sampling(selectors=_selectors(selector)), jobs, earlier)
    _check_leaks(dataset, statistics["counts"]["leaks"], leaks_fail)
    _write_page(dataset, statistics)
    write_card(dataset, statistics)
    return statistics


def write_release_description(
    folder: Path, ledger: dict[str, Any], statistics: dict[str, Any], repo: str | None
) -> None:
    """Write a release's card and page from the full dataset's statistics."""
    release = Dataset(folder, ledger)
    _write_page(release, statistics)
    write_card(release, statistics, repo)


def _measure(
    dataset: Dataset, sampling: Sampling, jobs: int | None, earlier: Dataset | None
) -> dict[str, Any]:
    known = stored_statistics(earlier.folder) if earlier else {}
    statistics = compute_statistics(dataset, sampling, jobs, known)
    write_json(dataset.folder / STATISTICS, statistics)
    return statistics


def _check_leaks(dataset: Dataset, leaks: dict[str, dict[str, int]], fail: bool) -> None:
    found, ledger = leaks_found(leaks), dataset.ledger
    if found and fail:
        raise NewssumError(
            f"The splits leak, so no dataset was written: {found} with another split. This is a "
            "fault in newssum: please report it. --preset paper builds in spite of leaks."
        )
    # A rebuild inherits its release's ledger, and has its own count.
    if inherited := ledger.pop("leaks", None):
        ledger["warnings"] = [line for line in ledger["warnings"] if line != inherited]
    if found:
        ledger["leaks"] = f"The splits leak, which raises scores: {found} with another split."
        ledger["warnings"] = [*ledger["warnings"], ledger["leaks"]]
        log.warning(ledger["leaks"])
    if found or inherited:
        write_json(dataset.folder / LEDGER, ledger)


def _write_page(dataset: Dataset, statistics: dict[str, Any]) -> None:
    with_text = dataset.ledger.get("with_text", True)
    readable = with_text and all(
        (dataset.folder / file["path"]).is_file() for file in dataset.ledger["files"]
    )
    page = render(
        "dataset.html",
        ledger=dataset.ledger,
        statistics=statistics,
        tables=dataset_tables,
        with_text=with_text,
        dropped=dropped_examples(dataset) if with_text else {},
        samples=rows_to_read(dataset, statistics["sample"]["seed"]) if readable else [],
    )
    write_text(dataset.folder / REPORT, page)


def _selectors(selector: str | list[str] | None) -> tuple[str, ...]:
    names = as_names(selector)
    for name in names:
        check_selector(name)
    return tuple(name for name in names if name != "none")
