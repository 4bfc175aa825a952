"""Which examples a benchmark tests and learns from."""

from collections.abc import Iterator, Sequence
from itertools import islice

from pipelines.config import check_choice
from pipelines.console import log, progress
from pipelines.corpus.example import Example, is_multi_document
from pipelines.corpus.view import View, read_training
from pipelines.errors import NewssumError
from pipelines.files import PathLike

_TELLING_ROWS = 1000


def tested_examples(
    view: View, splits: Sequence[str], languages: Sequence[str], limit: int | None
) -> Iterator[Example]:
    for split in splits:
        check_choice("split", split, tuple(view.splits))
    chosen = splits or [split for split in view.splits if split.startswith("test")]
    if not chosen:
        raise NewssumError(
            f"{view.name} has no test split: --split takes {', '.join(view.splits)}."
        )
    found = set()
    with progress(f"Reading {view.name}", None, "examples") as advance:
        for split in chosen:
            for example in view.examples(split, languages, limit):
                found.add(example.language)
                yield example
                advance()
    if absent := set(languages) - found:
        raise NewssumError(f"{view.name} has no test example in the language {min(absent)!r}.")
    if not found:
        raise NewssumError(f"Every test row of {view.name} has lost its text: rebuild it again.")


def training_examples(
    view: View, train: PathLike | None, tested: Sequence[Example], seed: int
) -> list[Example]:
    sample = read_training(train, seed) if train else view.sample("train", seed)
    if not sample:
        return []
    shared = {example.documents for example in sample}.intersection(e.documents for e in tested)
    unseen = [example for example in sample if example.documents not in shared]
    if not unseen:
        raise NewssumError("Every training example is also being tested: give --train other rows.")
    if shared:
        log.warning(
            "Left out %d training examples that are being tested.", len(sample) - len(unseen)
        )
    return unseen


def holds_stories(view: View, tested: Sequence[Example]) -> bool:
    # Also from rows that are not tested, so that --limit and --lang do not change a prediction.
    opening = islice(view.examples(tested[0].split), _TELLING_ROWS)
    return is_multi_document(tested) or is_multi_document(opening)
