"""WikinewsSum from top to bottom: dump, articles, split, sources, filters, dataset."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain

from pipelines.config import PRESETS, WORK, as_names, check_choice
from pipelines.corpus.folder import Dataset, open_dataset
from pipelines.corpus.receipt import PAGES, receipt_for
from pipelines.corpus.writer import write_dataset
from pipelines.errors import NewssumError
from pipelines.files import PathLike, as_paths, describe_input
from pipelines.stages.runner import runner_in
from pipelines.stages.work import open_work
from pipelines.web.pages import extractor_versions
from pipelines.web.rounds import PREFERENCES
from pipelines.web.settings import Network
from wikinewssum.dumps.download import DUMPS_URL, fetch_dump
from wikinewssum.editions import LANGUAGES, load_edition
from wikinewssum.filters import Filters, filter_stories
from wikinewssum.guard.judge import guard_given_sources
from wikinewssum.guard.repeats import drop_repeats
from wikinewssum.leaks import drop_leaks, recall, remember, sign_sources
from wikinewssum.output import WIKINEWSSUM, declare_stages, write_stories
from wikinewssum.reading import read_dumps
from wikinewssum.released import read_released
from wikinewssum.selection import choose_stories
from wikinewssum.sources import fetch_sources

Paths = PathLike | Iterable[PathLike] | None
_ASSUMED = [
    "The paper gives no seed or method for its split: related stories share one here.",
    "Wikitext, captures and page text are read by newssum's own methods, not the authors'.",
]


def build(
    out: PathLike,
    *,
    lang: str | list[str] | None = None,
    dump: Paths = None,
    stories: Paths = None,
    warc: Paths = None,
    limit: int | None = None,
    preset: str = "default",
    prefer: str = "live",
    filters: Filters | None = None,
    network: Network | None = None,
    dumps_url: str | None = None,
    keep_splits: PathLike | None = None,
    work: PathLike = WORK,
    jobs: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
) -> Dataset:
    """Build WikinewsSum in `out` from editions to download, local dumps, or the released JSON."""
    dumps, released, warcs = as_paths(dump), as_paths(stories), as_paths(warc)
    languages = _languages(lang)
    if sum(map(bool, (languages, dumps, released))) != 1:
        raise NewssumError("Give exactly one of --lang, --dump and --stories.")
    check_choice("preset", preset, PRESETS)
    check_choice("--prefer", prefer, PREFERENCES)
    filters, network = filters or Filters(), network or Network()
    guarded = preset != "paper"
    settings = {"preset": preset, "prefer": prefer, "seed": seed, "limit": limit} | asdict(filters)

    with (
        open_work(work) as folder,
        write_dataset(out, WIKINEWSSUM, keep_splits, jobs) as writer,
        runner_in(folder, jobs, scheduler) as runner,
    ):
        declare_stages(writer)
        if limit is not None:
            writer.notes["trial"] = True
        for language in languages:
            dumps += fetch_dump(
                language, runner.work / "dumps", network, dumps_url or DUMPS_URL
            ).files
        inputs = {"dump": dumps, "stories": released, "warc": warcs, "keep": as_paths(keep_splits)}
        receipt = receipt_for(runner.work, __package__, (settings, network), inputs, PAGES)
        if writer.is_up_to_date(receipt):
            return open_dataset(out)
        if released:
            pages = list(chain.from_iterable(runner.read(read_released, sorted(released))))
        else:
            pages = read_dumps(runner, dumps)
        earlier = recall(writer)
        chosen, surveyed = choose_stories(runner, pages, writer, earlier, seed, limit)
        # Splits that the input's file names fix are someone else's, and stay as they are.
        writer.leaks_fail = guarded and not any(story.split for story in surveyed)
        if not released:
            chosen, to_retry = fetch_sources(runner, chosen, network, prefer, warcs, guarded)
            writer.mark_incomplete(to_retry)
            writer.notes["extractor"] = extractor_versions()
        elif guarded:
            chosen = guard_given_sources(runner, chosen)
        if guarded:
            chosen = runner.map(drop_repeats, chosen)
        signatures = sign_sources(runner, chosen)
        chosen = runner.map(filter_stories, chosen, filters)
        links = {story.id: story.translations for story in surveyed}
        if guarded:
            settled = drop_leaks(runner, chosen, signatures, writer.known_splits, earlier, links)
            chosen = chosen if settled == chosen else runner.map(filter_stories, settled, filters)
        write_stories(chosen, writer)

        writer.traces = remember(chosen if limit is None else [], signatures, earlier, links)
        writer.notes["settings"] = settings
        if not guarded:
            writer.notes["assumed"] = _ASSUMED
        writer.notes["inputs"] = [describe_input(path) for path in sorted(dumps + released)]
    return open_dataset(out)


def _languages(lang: str | list[str] | None) -> list[str]:
    names = [name.lower() for name in as_names(lang)]
    if names == ["all"]:
        return list(LANGUAGES)
    for name in names:
        load_edition(name)
    return names
