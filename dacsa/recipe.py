"""DACSA from top to bottom: read, filter, remove duplicates, split, write."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from dacsa.crawling.pairs import known_outlets
from dacsa.crawling.record import FILE as CRAWL
from dacsa.crawling.record import LIMITS
from dacsa.duplicates import EarlierRows, drop_duplicates, recognise_articles
from dacsa.filters import Filters, apply_filters
from dacsa.inputs import read_inputs
from dacsa.keys import load_keys, make_ids_unique
from dacsa.measures import measure_pairs
from dacsa.output import DACSA, write_pairs
from dacsa.sources import settle_languages, unify_sources
from dacsa.split import Choices, assign_splits
from dacsa.tables import Columns
from pipelines.config import PRESETS, WORK, as_names, check_choice
from pipelines.corpus.folder import Dataset, open_dataset
from pipelines.corpus.receipt import PAGES, receipt_for
from pipelines.corpus.writer import write_dataset
from pipelines.errors import NewssumError
from pipelines.files import PathLike, as_paths
from pipelines.stages.runner import runner_in
from pipelines.stages.work import open_work

_ASSUMED = [
    "The length and prefix rules are recalled from the DACSA paper, not checked against its text.",
    "The paper gives no rule for which sources are held out, nor for the number per source.",
]


def build(
    out: PathLike,
    inputs: PathLike | Iterable[PathLike] | None = None,
    *,
    lang: str | list[str] | None = None,
    hold_out: str | Iterable[str] = (),
    per_source: int | Mapping[str | None, int] | None = None,
    preset: str = "default",
    filters: Filters | None = None,
    article_column: str | None = None,
    summary_column: str | None = None,
    source_column: str | None = None,
    url_column: str | None = None,
    outlets_file: PathLike | None = None,
    with_crawl: bool = False,
    refilter: bool = False,
    resplit: bool = False,
    allow_uneven: bool = False,
    offline: bool = False,
    keep_splits: PathLike | None = None,
    work: PathLike = WORK,
    jobs: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
) -> Dataset:
    """Build a DACSA-style dataset in `out` from `inputs`, or with none from the crawl in `work`."""
    check_choice("preset", preset, PRESETS)
    strict, filters = preset != "paper", filters or Filters()
    languages = [name.lower() for name in as_names(lang)]
    held = [hold_out] if isinstance(hold_out, str) else sorted(hold_out)
    numbers: dict[str | None, int]
    numbers = {None: per_source} if isinstance(per_source, int) else dict(per_source or {})
    if any(number < 1 for number in numbers.values()):
        raise NewssumError("--per-source must be 1 or more.")
    columns = Columns(article_column, summary_column, source_column, url_column)
    rules = Path(outlets_file) if outlets_file else None
    settings = {"preset": preset, "seed": seed, "lang": languages, "hold_out": held}
    settings |= {"per_source": {key or "all": number for key, number in numbers.items()}}
    settings |= {"refilter": refilter, "resplit": resplit} | asdict(filters)
    paths = as_paths(inputs)
    files = {"inputs": paths, "outlets": as_paths(rules), "keep": as_paths(keep_splits)}

    with (
        open_work(work) as folder,
        write_dataset(out, DACSA, keep_splits, jobs) as writer,
        runner_in(folder, jobs, scheduler) as runner,
    ):
        asked = (settings, columns, with_crawl, allow_uneven)
        stores = (*PAGES, f"{CRAWL}*", LIMITS)
        receipt = receipt_for(runner.work, __package__, asked, files, stores)
        if writer.is_up_to_date(receipt):
            return open_dataset(out)
        shards = read_inputs(runner, paths, writer, columns, rules, with_crawl, offline)
        keys = runner.map(measure_pairs, shards, strict, refilter)
        pairs = load_keys(keys, writer.known_splits, resplit, refilter)
        apply_filters(pairs, filters)
        earlier = EarlierRows(writer, runner)
        earlier.recognise(pairs)
        unify_sources(pairs, known_outlets(runner, rules))
        settle_languages(pairs, languages, strict)
        choices = Choices(held, numbers, seed, strict, allow_uneven)
        if strict:
            drop_duplicates(pairs)
            assign_splits(pairs, choices, writer.warn)
            # Last, since a test row that shared its address now has it alone.
            make_ids_unique(pairs, {})
        else:
            recognise_articles(pairs)
            make_ids_unique(pairs, writer.known_splits)
            assign_splits(pairs, choices, writer.warn)
        earlier.carry_on(pairs)
        write_pairs(shards, pairs, writer, runner.work)

        writer.leaks_fail = strict and (refilter or bool(pairs.frame["fixed"].isna().all()))
        writer.notes["settings"] = settings
        if not strict:
            writer.notes["assumed"] = _ASSUMED
    return open_dataset(out)
