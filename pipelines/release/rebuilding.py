"""From a release back to the full dataset, with every id in its split."""

import json
import shutil
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.config import WORK
from pipelines.console import log
from pipelines.corpus.destination import staged
from pipelines.corpus.folder import KNOWN_SPLITS, LEDGER, REJECTED, Dataset, open_dataset
from pipelines.corpus.hub import download_dataset, is_hub_name
from pipelines.corpus.ledger import explained
from pipelines.errors import NewssumError
from pipelines.files import PathLike, text_digest, write_json
from pipelines.release.dataset import pages_of, rewrite_files
from pipelines.release.upload import MANIFEST
from pipelines.report.dataset import write_description
from pipelines.stages.fingerprint import fingerprint
from pipelines.stages.runner import Runner, runner_in
from pipelines.stages.shards import Row
from pipelines.stages.work import open_work
from pipelines.web import wayback
from pipelines.web.fetcher import Fetcher
from pipelines.web.pages import Pages, extractor_versions, full_text
from pipelines.web.records import Outcome, Request
from pipelines.web.rounds import Search, gather, plan_requests
from pipelines.web.settings import Network
from pipelines.web.store import PageStore

IDENTICAL, CHANGED, GONE = "identical", "changed", "gone"


class Recovered(NamedTuple):
    """`values` are the page's new column values, and `reason` says why it is gone."""

    state: str
    values: Row
    reason: str | None = None
    to_retry: bool = False


def has_its_text(page: Row, texts: dict[str, Any]) -> bool:
    return _matches(page, page, texts)


def recover(
    wanted: Sequence[Row], texts: dict[str, Any], fetcher: Fetcher, pages: Pages
) -> Iterator[Recovered]:
    """Search for all of the wanted pages, then yield each in turn."""
    searches = [Search(_plan(page)) for page in wanted]
    first_found: dict[int, Outcome] = {}

    def columns(outcome: Outcome) -> Row:
        article = pages.article(outcome)
        fields = article | {"full_text": full_text(article)}
        return {column: fields[field] for column, field in texts["columns"].items()}

    def judge(fresh: Mapping[int, Outcome]) -> dict[int, str]:
        reasons = {}
        for number, outcome in fresh.items():
            if not (pages.problem(outcome) or _matches(columns(outcome), wanted[number], texts)):
                first_found.setdefault(number, outcome)
                reasons[number] = CHANGED
        return reasons

    gather(searches, fetcher, pages, judge)
    for number, search in enumerate(searches):
        if search.found:
            yield Recovered(IDENTICAL, columns(search.found))
        elif outcome := first_found.get(number):
            found = columns(outcome)
            found |= {name: text_digest(found[column]) for column, name in texts["hashes"].items()}
            origin = {"archive_url": outcome.archive_url, "captured_at": outcome.captured_at}
            yield Recovered(CHANGED, found | origin, None, search.to_retry)
        else:
            empty = dict.fromkeys(texts["columns"])
            yield Recovered(GONE, empty, search.reason or "no_address", search.to_retry)


def _matches(found: Row, page: Row, texts: dict[str, Any]) -> bool:
    return all(
        found[column] is not None and text_digest(found[column]) == page[name]
        for column, name in texts["hashes"].items()
    )


def _plan(page: Row) -> list[Request]:
    """Only the address and time of a pinned capture are taken, never the archive that it names."""
    if pinned := wayback.parse_playback(page["archive_url"] or ""):
        return plan_requests(pinned.url, pinned.timestamp, "archive")
    near = "".join(filter(str.isdecimal, page["captured_at"] or page.get("date") or ""))[:14]
    return plan_requests(page["url"], near, "live") if page["url"] else []


DIFFERENCES = "differences.jsonl"
# Enough to keep every host busy, and few enough to hold their plans in memory.
_PAGES_AT_ONCE = 200_000


def rebuild(
    release: PathLike,
    out: PathLike,
    *,
    network: Network | None = None,
    work: PathLike = WORK,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Dataset:
    """Fetch and check the pages of `release`, a folder or a Hub name, and write the dataset."""
    network, source = network or Network(), Path(release)
    if (Path(out) / MANIFEST).exists():
        raise NewssumError(f"{out} is a release, which must not gain text: give another --out.")
    with open_work(work) as work_folder, staged(Path(out)) as (folder, earlier):
        if earlier and earlier.ledger["with_text"] and "rebuild" not in earlier.ledger:
            raise NewssumError(
                f"{out} holds an original build, which would be lost: give another --out."
            )
        with runner_in(work_folder, jobs, scheduler) as runner:
            if is_hub_name(source):
                source = download_dataset(source.as_posix(), runner.work / "hub", network.offline)
            dataset = open_dataset(source)
            dataset.verify()
            with (
                PageStore(runner.work / "pages") as store,
                Fetcher(store, network) as fetcher,
                closing(_recovered(dataset, earlier, runner, fetcher)) as results,
            ):
                rebuilt = _write_rebuilt(dataset, results, folder, network.offline)
        counts, gone = rebuilt.ledger["rebuild"], Counter(rebuilt.ledger["gone"])
        if not (counts[IDENTICAL] or counts[CHANGED]):
            raise NewssumError(f"No page came back, so no dataset was written {explained(gone)}.")
        write_description(rebuilt, jobs, earlier)
    return open_dataset(out)


def _recovered(
    release: Dataset, earlier: Dataset | None, runner: Runner, fetcher: Fetcher
) -> Generator[Recovered, None, None]:
    """Every page of the release, in order. Only those without their text are searched for."""
    texts, folder = release.ledger["texts"], runner.work / "pages"
    kept = earlier if earlier and _is_whole_rebuild_of(earlier, release) else None

    def searched() -> Generator[Recovered, None, None]:
        # Read on its own, ahead of the loop below, so that no batch holds any text.
        missing = (page for page in _pages(release, kept) if not has_its_text(page, texts))
        while batch := list(islice(missing, _PAGES_AT_ONCE)):
            with closing(Pages(runner, folder, release.ledger.get("rules"))) as pages:
                yield from recover(batch, texts, fetcher, pages)

    with closing(searched()) as found:
        for page in _pages(release, kept):
            if has_its_text(page, texts):
                yield Recovered(IDENTICAL, {column: page[column] for column in texts["columns"]})
            else:
                yield next(found)


def _is_whole_rebuild_of(earlier: Dataset, release: Dataset) -> bool:
    return earlier.ledger.get("release") == _digest(release) and earlier.intact() == earlier


def _digest(release: Dataset) -> str:
    return fingerprint(release.ledger["files"])


def _pages(release: Dataset, earlier: Dataset | None) -> Iterator[Row]:
    """With the text that an earlier rebuild verified: its page may have died since."""
    texts = release.ledger["texts"]
    pages = (page for _, page in pages_of(release.rows(), texts))
    if not earlier:
        return pages
    had = (page for _, page in pages_of(earlier.rows(), texts))
    return (page if old["changed"] else old for page, old in zip(pages, had, strict=True))


def _write_rebuilt(
    release: Dataset, results: Iterator[Recovered], folder: Path, offline: bool
) -> Dataset:
    warnings = _extractor_warnings(release.ledger["extractor"])
    counts = Counter(dict.fromkeys((IDENTICAL, CHANGED, GONE), 0))
    gone: Counter[str] = Counter()
    to_retry = 0

    def fill(rows: list[Row]) -> None:
        nonlocal to_retry
        for row, page in pages_of(rows, release.ledger["texts"]):
            found = next(results)
            counts[found.state] += 1
            gone.update([found.reason] if found.reason else [])
            to_retry += found.to_retry
            page.update(found.values)
            if found.state != IDENTICAL:
                row["changed"] = page["changed"] = True
                listed = {"id": row["id"], "url": page["url"], "state": found.state}
                differences.write(json.dumps(listed | {"reason": found.reason}) + "\n")

    with (folder / DIFFERENCES).open("w", encoding="utf-8") as differences:
        files = rewrite_files(release, folder, fill)
    if to_retry:
        again = "without --offline" if offline else "again"
        warnings.append(f"{to_retry:,} pages could not be fetched for now: rebuild {again}.")
    for warning in warnings:
        log.warning(warning)
    for name in (REJECTED, KNOWN_SPLITS):
        shutil.copyfile(release.folder / name, folder / name)
    ledger = release.ledger.copy()
    ledger.update(with_text=True, files=files, other_files=[DIFFERENCES])
    ledger.update(rebuild=dict(counts), release=_digest(release))
    ledger["gone"] = dict(gone.most_common())
    ledger["complete"] &= not to_retry
    ledger["to_retry"] += to_retry
    ledger["warnings"] = [*ledger["warnings"], *warnings]
    write_json(folder / LEDGER, ledger)
    return open_dataset(folder)


def _extractor_warnings(released: dict[str, str] | None) -> list[str]:
    if not released:
        return ["The release's text did not come from newssum's extractor: expect most to differ."]
    here = extractor_versions()
    others = [
        f"{name} {released.get(name)} (here {own})"
        for name, own in here.items()
        if released.get(name) != own
    ]
    if not others:
        return []
    return [f"The release was extracted with {', '.join(others)}: unchanged pages may differ."]
