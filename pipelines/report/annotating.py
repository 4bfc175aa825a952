"""Score each row's own summary against its documents, and add the scores to the dataset."""

from pipelines.corpus.folder import Dataset, open_dataset
from pipelines.errors import NewssumError
from pipelines.files import PathLike
from pipelines.metrics.chosen import Metrics
from pipelines.metrics.metric import Scoring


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

    Args:
        folder: A `Dataset` or its folder.
        metrics: Names, `py:module:name`, functions `(summary, example) -> float` or `Metric`s,
            in a list or in a dict by label. None of them may need a reference.
        split: The splits to score. By default, all.
        lang: The languages to score. By default, all.
        overwrite: Drop the scores that these metrics gave earlier, in every split.
        scoring: The metrics' options, such as `Scoring(support_model=...)`.
        device: cpu, cuda or cuda:N. By default, a GPU if there is one.
        jobs: Worker processes. By default one for each core, or one if a metric has a model.
        scheduler: The address of a Dask scheduler to work on instead.

    Returns:
        The dataset with its new columns, which are null in the rows that were not scored.

    Example:
        >>> newssum.annotate("out", "support", split="test").to_pandas(split="test")["support"]
    """
    open_dataset(folder).require_text(folder)
    raise NewssumError("Scores cannot be stored in a dataset yet: use `newssum score`.")
