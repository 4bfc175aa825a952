"""How much an extractive system may select."""

from collections.abc import Iterable
from statistics import fmean

from pipelines.corpus.example import Example
from pipelines.errors import NewssumError
from pipelines.models.system import Budget
from pipelines.text.sentences import sentences as split_sentences

# Of Calizzano et al., for stories with several sources.
PAPER_BUDGET = Budget(11)


def given_budget(sentences: int | None, tokens: int | None, tokenizer: str | None) -> Budget | None:
    """What the options of these names ask for, if anything."""
    if (tokens is None) != (tokenizer is None) or None not in (sentences, tokens):
        raise NewssumError("Give either --sentences, or --tokens together with --tokenizer.")
    size = sentences if tokens is None else tokens
    if size is not None and size < 1:
        raise NewssumError(f"The budget must be 1 or more, not {size}.")
    return None if size is None else Budget(size, tokenizer)


def mean_budget(examples: Iterable[Example]) -> Budget:
    lengths = (len(split_sentences(example.summary, example.language)) for example in examples)
    return Budget(max(1, round(fmean(lengths))))
