"""The contract of a summariser, ours or a user's, and the options that ours are loaded with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from pipelines.config import check_choice, option
from pipelines.errors import NewssumError
from pipelines.example import Example


class System:
    """A summariser. Only `summarize` is required, and a class need not inherit from this one.

    Attributes:
        fingerprint: Any text that changes whenever the output may, such as a checkpoint's revision
            and the settings. Predictions are cached under it and the class's code. With None, the
            default, they are never cached.
        reads_reference: Whether the system is shown the reference. If not, `example.summary` is
            empty. If so, the results mark the system as an oracle.
        description: A few words for the notes under the results.
        weights: The fingerprint of its checkpoint, by which a model card finds its scores.
        details: Settings to record in results.json.

    Example:
        class FirstLine(newssum.System):
            def summarize(self, examples):
                for example in examples:
                    yield example.documents[0].splitlines()[0]
    """

    fingerprint: str | None = None
    reads_reference: bool = False
    description: str = ""
    weights: str | None = None
    details: Mapping[str, Any] | None = None

    def summarize(self, examples: Sequence[Example]) -> Iterable[str]:
        """One summary for each example, in order. Yield each when it is ready, or return a list."""
        raise NotImplementedError("a System needs a summarize method")

    @property
    def about(self) -> dict[str, Any]:
        """The system's entry in results.json."""
        declared = {"weights": self.weights, "description": self.description}
        return {**(self.details or {}), **{key: value for key, value in declared.items() if value}}


@dataclass(frozen=True)
class Budget:
    """So many sentences or, with `tokenizer` (a model's name or folder), so many of its tokens."""

    size: int
    tokenizer: str | None = None

    def __str__(self) -> str:
        if self.tokenizer:
            return f"{self.size} tokens of {self.tokenizer}"
        return "1 sentence" if self.size == 1 else f"{self.size} sentences"


@dataclass(frozen=True)
class Generation:
    """Options of `model:` and `llm:`. None leaves the choice to the checkpoint or the preset.

    Each field is also an option of the commands that generate, and of an experiment's benchmarks.
    """

    selector: str | None = option(
        "The extractive system before model: and llm:, or none to truncate."
    )
    batch_size: int | None = option("Examples decoded together.", least=1)
    beams: int | None = option("For model:.  [default: the checkpoint's]", least=1)
    min_tokens: int | None = option("The fewest tokens to generate.", least=0)
    max_tokens: int | None = option("The most tokens to generate.", least=1)
    source_tokens: int | None = option("The most tokens that a model reads.", least=1)
    precision: str | None = option("fp32 or bf16.  [default: bf16 on a GPU]")
    prompt: str | None = option(
        "For llm:, with {text}, {language} and {length}.", flag="llm_prompt"
    )

    def __post_init__(self) -> None:
        if self.precision:
            check_choice("precision", self.precision, ("fp32", "bf16"))
        for each in fields(self):
            name, value, least = each.name, getattr(self, each.name), each.metadata["least"]
            if None not in (value, least) and (type(value) is not int or value < least):
                raise NewssumError(f"{name} takes a whole number from {least}, not {value!r}.")
        if self.max_tokens and (self.min_tokens or 0) > self.max_tokens:
            raise NewssumError("--min-tokens is above --max-tokens: lower it.")


@dataclass(frozen=True)
class Setup:
    """What a system may need besides its name. `training` is read only by those that learn."""

    budget: Budget
    training: Callable[[], Iterable[Example]] | None = None
    preset: str = "default"
    device: str | None = None
    seed: int = 0
    jobs: int | None = None
    generation: Generation = Generation()
    # Whether the dataset has several documents to an example. The default selector depends on it,
    # and so does the paper that the preset follows.
    multi_document: bool = False
