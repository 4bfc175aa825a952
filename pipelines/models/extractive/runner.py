"""Makes a `System` of a function that fills a selection."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipelines.corpus.example import Example
from pipelines.corpus.fingerprint import code_fingerprint, fingerprint
from pipelines.corpus.pool import batched, job_count, mapped
from pipelines.models.extractive.selection import Selection
from pipelines.models.extractive.story import Story
from pipelines.models.loading import weights_fingerprint
from pipelines.models.system import Budget, Setup

# In characters. Starting workers takes about as long as summarising this much.
_WORTH_WORKERS = 4_000_000


@dataclass(frozen=True)
class Extractive:
    # Takes the selection to fill and, only if `reads_reference`, the reference.
    select: Callable[..., None]
    budget: Budget
    fingerprint: str
    jobs: int
    reads_reference: bool = False
    about: dict[str, Any] = field(default_factory=dict)

    def summarize(self, examples: Sequence[Example]) -> Iterator[str]:
        if self.jobs == 1 or len(examples) < 2 or sum(map(_size, examples)) < _WORTH_WORKERS:
            yield from map(self._summary, examples)
            return
        for summaries in mapped(self._summaries, batched(examples, _size), self.jobs):
            yield from summaries

    def _summaries(self, examples: list[Example]) -> list[str]:
        return [self._summary(example) for example in examples]

    def _summary(self, example: Example) -> str:
        story = Story(example.documents, example.language)
        if not story:
            return ""
        selection = Selection(story, self.budget)
        self.select(selection, *([example.summary] if self.reads_reference else []))
        return selection.text()


def extractive(
    module: str,
    select: Callable[..., None],
    setup: Setup,
    weights: str = "",
    reads_reference: bool = False,
) -> Extractive:
    """`module` holds the method's code, and `weights` is whatever else shapes its choice."""
    budget = setup.budget
    unit = weights_fingerprint(budget.tokenizer) if budget.tokenizer else "sentences"
    code = module, code_fingerprint(module)
    digest = fingerprint(code, budget.size, unit, setup.preset, setup.seed, weights)
    return Extractive(select, budget, digest, job_count(setup.jobs), reads_reference)


def _size(example: Example) -> int:
    return sum(map(len, example.documents))
