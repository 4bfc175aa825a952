"""Score each row's own summary against its documents, and add the scores to the dataset."""

import dis
import inspect
import math
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from datetime import timedelta
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import cloudpickle

from pipelines.benchmark.cache import Cache, open_cache
from pipelines.config import as_names, check_choice
from pipelines.console import log, progress
from pipelines.corpus.annotations import (
    Annotation,
    annotations_of,
    as_cell,
    clashes,
    text_key,
    write_annotated,
)
from pipelines.corpus.description import Columns
from pipelines.corpus.destination import SCRATCH, Unchanged, staged
from pipelines.corpus.folder import KNOWN_SPLITS, REJECTED, Dataset, open_dataset
from pipelines.corpus.receipt import pass_receipt_on
from pipelines.errors import NewssumError, cause_of
from pipelines.example import Example
from pipelines.files import PathLike
from pipelines.metrics.chosen import ChosenMetric, Metrics, load_metrics, signature
from pipelines.metrics.metric import Metric, Scoring
from pipelines.pretrained import pick_device
from pipelines.report.dataset import write_description
from pipelines.report.sampled import as_example, public_name
from pipelines.report.statistics import pass_statistics_on
from pipelines.stages.fingerprint import (
    code_fingerprint,
    fingerprint,
    input_fingerprint,
    weights_fingerprint,
)
from pipelines.stages.runner import check_code
from pipelines.stages.shards import Row
from pipelines.stages.workers import cluster_pool, job_count, process_pool

# A batch is what a kill loses. A model's rounding depends on what shares a batch, so ours get a
# fixed number of rows. Other batches grow until they take this long.
_CPU_ROWS, _GPU_ROWS, _MOST_ROWS, _BATCH_SECONDS = 4, 128, 64, 1.0
_ESTIMATE_AFTER_SECONDS = 5
# Fewer rows are scored, without a model, before workers would have started.
_ROWS_FOR_WORKERS = 2000
_CLUSTER_WORKERS = 64
# The entry of a journal that holds scores.
_BEGUN = "begun"
# The threads of a Dask worker share its metrics, and so its models.
_WORKER_LOCK = threading.Lock()
# On a worker: the users' modules, as they were when it imported them.
_IMPORTED: dict[Path, str] = {}
_NOT_USERS = ("builtins", Metric.__module__, ChosenMetric.__module__)
_WRITING = {"STORE_SUBSCR", "add", "append", "extend", "setdefault", "update"}


class _Item(NamedTuple):
    """A row to score with some of the metrics. `pages` has each document's place in the row."""

    key: str
    example: Example
    pages: list[int]
    metrics: list[int]


# The seconds that a batch took and, for each metric, the cells by the items' keys.
_Scored = tuple[float, list[dict[str, list[Any]]]]


@dataclass
class _Columns:
    """A metric's columns, and the scores that wait to be written to them."""

    annotation: Annotation
    journal: Cache
    keeps_earlier: bool

    def cells(self, row: Row, key: str) -> list[Any] | None:
        earlier = self.annotation.read(row) if self.keeps_earlier else None
        return earlier or self.journal.get([self.annotation.key + key])[0]

    def save(self, cells: dict[str, list[Any]]) -> None:
        for key, found in cells.items():
            self.journal.put(self.annotation.key + key, found)
        self.journal.put(_BEGUN, True)
        self.journal.commit()


def annotate(
    folder: PathLike,
    metrics: Metrics,
    *,
    split: str | list[str] | None = None,
    lang: str | list[str] | None = None,
    overwrite: bool = False,
    scoring: Scoring | None = None,
    device: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Dataset:
    """Score each row's summary against its documents, and add a column for each value.

    Rows that have their scores are passed over, so a second call resumes or fills in more.

    Args:
        folder: A `Dataset` or its folder.
        metrics: Names, `py:module:name`, functions `(summary, example) -> float` or `Metric`s,
            in a list or in a dict by label. None of them may need a reference.
        split: The splits to score. By default, all.
        lang: The languages to score. By default, all.
        overwrite: Drop the scores that these metrics gave earlier, in every split.
        scoring: The metrics' options, such as `Scoring(support_model=...)`.
        device: cpu, cuda or cuda:N. By default, a GPU if there is one.
        jobs: Worker processes, each with its own copy of the models. By default one for each
            core, or none if a metric has a model or is your own.
        scheduler: The address of a Dask scheduler to work on instead.

    Returns:
        The dataset with its new columns, which are null in the rows that were not scored.

    Example:
        >>> newssum.annotate("out", "support", split="test").to_pandas(split="test")["support"]
    """
    path, scoring = Path(folder), (scoring or Scoring()).updated(device=device)
    job_count(jobs)
    # A run that was killed while it replaced the files left no ledger, until `staged` mends that.
    if not (path / SCRATCH).exists():
        open_dataset(path)
    if path.resolve().parent.name == "snapshots" and (path / REJECTED).is_symlink():
        raise NewssumError(f"{path} is the Hub's cached copy: annotate a copy of that folder.")
    with suppress(Unchanged), staged(path) as (staging, earlier), ExitStack() as stack:
        dataset = earlier or open_dataset(path)
        dataset.require_text(path)
        wanted = _chosen_files(dataset, as_names(split), as_names(lang))
        chosen = load_metrics(metrics, scoring)
        if not chosen:
            raise NewssumError("There is nothing to score: give --metrics, such as support.")
        added = [_annotation(metric, scoring, dataset.columns) for metric in chosen]
        _check_columns(dataset, added, overwrite)
        dataset.verify()
        held = [] if overwrite else annotations_of(dataset)
        journals = [path / SCRATCH / f"scores-{fingerprint(each.metric)}" for each in added]
        targets = [
            _Columns(each, stack.enter_context(_journal(journal)), each in held)
            for each, journal in zip(added, journals, strict=True)
        ]
        resumed = any(target.journal.get([_BEGUN])[0] for target in targets)
        items = partial(_unscored, wanted, targets)
        total = sum(1 for _ in items())
        if total:
            _score(items(), total, chosen, targets, scoring, jobs, scheduler)
        elif not resumed and all(target.keeps_earlier for target in targets):
            log.info("Every row that was asked for has its scores.")
            raise Unchanged
        _write(dataset, staging, targets, jobs)
    # Only now are their scores in place.
    for journal in journals:
        shutil.rmtree(journal, ignore_errors=True)
    with suppress(OSError):
        (path / SCRATCH).rmdir()
    return open_dataset(path)


@contextmanager
def _journal(folder: Path) -> Iterator[Cache]:
    """A run that fails before its first score leaves none behind."""
    begun = True
    try:
        with open_cache(folder) as journal:
            try:
                yield journal
            finally:
                [begun] = journal.get([_BEGUN])
    finally:
        if not begun:
            shutil.rmtree(folder)


def _chosen_files(dataset: Dataset, splits: list[str], languages: list[str]) -> Dataset:
    files = dataset.ledger["files"]
    languages = [name.lower() for name in languages if name != "all"]
    for name in languages:
        check_choice("language", name, tuple(dataset.sizes))
    files = [file for file in files if not languages or file["language"] in languages]
    for name in splits:
        check_choice("split", name, tuple(dict.fromkeys(file["split"] for file in files)))
    files = [file for file in files if not splits or file["split"] in splits]
    return Dataset(dataset.folder, {**dataset.ledger, "files": files})


def _annotation(chosen: ChosenMetric, scoring: Scoring, columns: Columns) -> Annotation:
    metric = chosen.metric
    if "reference" in metric.reads:
        _refuse_reference(f"The metric {chosen.name}")
    # The ledger is published, so it names no folders. A model is known by its weights.
    public = {k: public_name(v) if isinstance(v, str) else v for k, v in chosen.settings.items()}
    signed = signature([replace(chosen, settings=public)], scoring.preset)
    values = {value.name: value.label for value in chosen.values}
    if chosen.ours:
        # Not `code_fingerprint`: an upgrade of any library would forbid adding to days of scores.
        module = Path(inspect.getfile(type(metric)))
        code = [signed, *map(input_fingerprint, sorted(module.parent.glob(f"{module.stem}*")))]
    else:
        code = _definition(metric, [])
    key = fingerprint(
        chosen.name,
        list(values),
        code,
        {name: value for name, value in chosen.settings.items() if value not in metric.models},
        list(map(weights_fingerprint, metric.models)),
    )
    findings = f"{chosen.name}_sentences" if chosen.has_findings else None
    backs = f"{columns.within}.{chosen.name}_backed" if findings and columns.within else None
    return Annotation(chosen.name, signed, key, values, findings, backs)


def _definition(value: Any, seen: list[Any]) -> Any:
    """A user's code, with its module's file and the constants and functions that it refers to.

    Unlike `object_fingerprint`, it knows a notebook's functions too, and it stays the same when
    a metric writes to its own files, lists or dicts.
    """
    if isinstance(value, str | bytes | int | float | Path | re.Pattern | None):
        return repr(value)
    if any(value is other for other in seen):
        return None
    seen, parts = [*seen, value], []
    if isinstance(value, set | frozenset):
        return sorted(fingerprint(_definition(item, seen)) for item in value)
    if isinstance(value, tuple | list | dict):
        parts = list(value.items() if isinstance(value, dict) else value)
    elif isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    elif inspect.iscode(value):
        parts = [value.co_code, value.co_names, value.co_consts]
    elif inspect.isfunction(value):
        parts = _parts_of(value)
    elif inspect.isroutine(value) and hasattr(value, "__wrapped__"):
        parts = [value.__wrapped__]
    elif isinstance(value, Metric) or (callable(value) and not isinstance(value, type)):
        kinds = [kind for kind in type(value).__mro__ if kind.__module__ not in _NOT_USERS]
        fields = [getattr(value, "__dict__", {}), *map(vars, kinds)]
        parts = [
            (name, held)
            for each in fields
            for name, held in each.items()
            if callable(held) or (isinstance(held, str | int | float) and name[0] != "_")
        ]
    return [_definition(part, seen) for part in parts]


def _parts_of(function: FunctionType) -> list[Any]:
    codes = [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    steps = [step for code in codes for step in dis.get_instructions(code)]
    used = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    used += inspect.getclosurevars(function).nonlocals.values()
    if function.__module__ == "__main__":
        used += [function.__globals__.get(s.argval) for s in steps if s.opname == "LOAD_GLOBAL"]
    elif (file := Path(function.__code__.co_filename)).is_file():
        used.append(input_fingerprint(file))
    if _WRITING & {*(step.opname for step in steps), *(n for c in codes for n in c.co_names)}:
        used = [value for value in used if not isinstance(value, list | dict | set)]
    return [function.__code__, *used]


def _check_columns(dataset: Dataset, added: Sequence[Annotation], overwrite: bool) -> None:
    held = {each.metric: each for each in annotations_of(dataset)}
    names = [name.casefold() for each in added for name in each.names]
    for each in added:
        unfit = [name for name in each.names if "." in name or names.count(name.casefold()) > 1]
        for name in (*clashes(dataset, each), *unfit):
            cause = "has a dot" if name in unfit and "." in name else "is that of another column"
            raise NewssumError(
                f"The metric {each.metric} cannot add {name}, whose name {cause}: "
                "label the metric, with LABEL=NAME or in a dict."
            )
        earlier = held.get(each.metric, each)
        if earlier.key != each.key and not overwrite:
            other = "code or weights" if earlier.signature == each.signature else "settings"
            raise NewssumError(
                f"{dataset.folder} has scores of {each.metric} from other {other} "
                f"({earlier.signature}): pass --overwrite to drop them, or label the metric, "
                "with LABEL=NAME, to keep both."
            )


def _row_key(row: Row, columns: Columns) -> str:
    return f"{text_key(row, columns)} {row[columns.id]}"


def _unscored(dataset: Dataset, targets: Sequence[_Columns]) -> Iterator[_Item]:
    columns = dataset.columns
    for language, splits in dataset.sizes.items():
        for split in splits:
            for row in dataset.rows(language, split):
                key = _row_key(row, columns)
                lacking = [n for n, target in enumerate(targets) if not target.cells(row, key)]
                if lacking and (example := as_example(split, row, columns)):
                    texts = enumerate(columns.documents_of(row))
                    pages = [n for n, text in texts if text and text.strip()]
                    yield _Item(key, example, pages, lacking)


def _score(
    items: Iterator[_Item],
    total: int,
    metrics: list[ChosenMetric],
    targets: Sequence[_Columns],
    scoring: Scoring,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Put the items' scores in the journals, batch by batch."""
    has_model = any(each.ours and each.metric.models for each in metrics)
    size = 1
    if has_model:
        on_gpu = "cuda" in str(scoring.device or pick_device(None))
        size = _GPU_ROWS if on_gpu else _CPU_ROWS
    plain = all(each.ours and not each.metric.models for each in metrics)
    workers = jobs or (job_count(None) if plain and total > _ROWS_FOR_WORKERS else 1)
    keys = [target.annotation.key for target in targets]
    batches = iter(lambda: list(islice(items, size)), [])
    log.info(f"Scoring {total:,} rows with {', '.join(each.name for each in metrics)}.")
    with ExitStack() as stack:
        if scheduler:
            pool = stack.enter_context(cluster_pool(scheduler))
            results = _on_workers(pool, jobs or _CLUSTER_WORKERS, metrics, keys, batches)
        elif workers > 1:
            pool = stack.enter_context(process_pool(workers))
            results = _on_workers(pool, workers, metrics, keys, batches)
        else:
            results = (_score_batch(metrics, batch) for batch in batches)
        advance = stack.enter_context(progress("scores", total, "rows"))
        done, warm, began, told = 0, 0, 0.0, False
        for number, (seconds, scored) in enumerate(results):
            for target, cells in zip(targets, scored, strict=True):
                target.save(cells)
            count = len(set().union(*scored))
            done += count
            advance(count)
            if not has_model:
                fitting = int(count * _BATCH_SECONDS / max(seconds, 1e-6))
                size = max(min(fitting, 2 * size, _MOST_ROWS), 1)
            spent = time.monotonic() - began
            if number < workers:
                # Each worker's first batch also loads the models.
                warm, began = done, time.monotonic()
            elif not told and (spent > _ESTIMATE_AFTER_SECONDS or 4 * (done - warm) >= total):
                rate, told = (done - warm) / max(spent, 1e-6), True
                left = timedelta(seconds=math.ceil((total - done) / rate))
                log.info(f"At {rate:,.1f} rows a second, the rest will take about {left}.")


def _on_workers(
    pool: Executor,
    workers: int,
    metrics: list[ChosenMetric],
    keys: list[str],
    batches: Iterator[list[_Item]],
) -> Iterator[_Scored]:
    """The results as they come, with few batches in flight."""
    try:
        # With other keys, a worker that outlives this run loads the metrics anew.
        packed = cloudpickle.dumps((metrics, keys))
    except Exception as error:
        raise NewssumError(
            f"A metric cannot be sent to the workers ({cause_of(error)}): let it open its files "
            "and models on first use, or leave out --jobs and --scheduler."
        ) from None
    modules = [__name__, *(type(each.metric).__module__ for each in metrics if each.ours)]
    code = tuple((module, code_fingerprint(module, on_disk=True)) for module in modules)
    task = partial(_score_there, code, str(Path.cwd()), packed)
    waiting: set[Future[_Scored]] = set()
    try:
        while True:
            more = islice(batches, 2 * workers - len(waiting))
            if not (waiting := waiting | {pool.submit(task, batch) for batch in more}):
                return
            finished, waiting = wait(waiting, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)
    except BrokenExecutor:
        raise NewssumError(
            "A worker died, perhaps for lack of memory: run again with fewer --jobs. "
            "Finished work is kept."
        ) from None


def _score_there(
    code: Sequence[tuple[str, str]], folder: str, packed: bytes, batch: list[_Item]
) -> _Scored:
    with _WORKER_LOCK:
        for module, digest in code:
            check_code(module, digest)
        return _score_batch(_unpacked(folder, packed), batch)


@lru_cache(maxsize=1)
def _unpacked(folder: str, packed: bytes) -> list[ChosenMetric]:
    """Once for each worker. `folder` is where the command runs, and may hold a user's module."""
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        metrics, _ = cloudpickle.loads(packed)
    except (ImportError, AttributeError) as error:
        raise NewssumError(
            f"A worker cannot load a metric ({cause_of(error)}): put its module in a folder that "
            "the workers share, and run the command there."
        ) from None
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    for file in (Path(name) for name in files if name and Path(name).parent == Path(folder)):
        if _IMPORTED.setdefault(file, input_fingerprint(file)) != input_fingerprint(file):
            raise NewssumError(f"A worker has imported an older {file}: restart the workers.")
    return metrics


def _score_batch(metrics: Sequence[ChosenMetric], batch: Sequence[_Item]) -> _Scored:
    began = time.monotonic()
    scored: list[dict[str, list[Any]]] = [{} for _ in metrics]
    for number, metric in enumerate(metrics):
        if not (items := [item for item in batch if number in item.metrics]):
            continue
        examples = [item.example for item in items]
        given = examples if metric.ours else [_Unreferenced(*astuple(e)) for e in examples]
        table, findings = metric.examine([example.summary for example in examples], given)
        for place, (item, row) in enumerate(zip(items, table.tolist(), strict=True)):
            cells: list[Any] = [None if math.isnan(value) else value for value in row]
            if findings is not None:
                cells.append(as_cell(findings[place]))
                for evidence in (each for finding in cells[-1] for each in finding["evidence"]):
                    evidence["document"] = item.pages[evidence["document"]]
            scored[number][item.key] = cells
    return time.monotonic() - began, scored


def _refuse_reference(metric: str) -> NoReturn:
    raise NewssumError(
        f"{metric} compares a summary with the reference, and annotate scores the reference "
        "itself: choose metrics that read only the summary and its documents, such as support."
    )


class _Unreferenced(Example):
    """A function declares nothing, and would compare each summary with itself unnoticed."""

    summary = property(
        lambda self: _refuse_reference("A metric that reads example.summary"), lambda *_: None
    )
    __eq__, __hash__, __repr__ = object.__eq__, object.__hash__, object.__repr__


def _write(dataset: Dataset, staging: Path, targets: Sequence[_Columns], jobs: int | None) -> None:
    columns = dataset.columns

    def fill(row: Row) -> None:
        key = _row_key(row, columns)
        for target in targets:
            target.annotation.write(row, target.cells(row, key))

    for name in (REJECTED, KNOWN_SPLITS, *dataset.ledger.get("other_files", [])):
        if (dataset.folder / name).is_file():
            shutil.copyfile(dataset.folder / name, staging / name)
    written = write_annotated(dataset, staging, [target.annotation for target in targets], fill)
    pass_statistics_on(dataset, written)
    write_description(written, jobs, written)
    pass_receipt_on(dataset, written)
