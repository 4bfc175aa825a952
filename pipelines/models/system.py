"""What the benchmark asks of a summariser."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pipelines.config import check_choice
from pipelines.errors import NewssumError
from pipelines.example import Example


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
    """Options of `model:` and `llm:`. None leaves the choice to the checkpoint or the preset."""

    selector: str | None = None
    batch_size: int | None = None
    beams: int | None = None
    min_tokens: int | None = None
    max_tokens: int | None = None
    source_tokens: int | None = None
    precision: str | None = None
    prompt: str | None = None

    def __post_init__(self) -> None:
        if self.precision:
            check_choice("precision", self.precision, ("fp32", "bf16"))
        for name in ("batch_size", "beams", "min_tokens", "max_tokens", "source_tokens"):
            value, least = getattr(self, name), int(name != "min_tokens")
            if value is not None and (type(value) is not int or value < least):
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
    # Of the whole dataset: it decides on a selector, and on whose paper the preset means.
    multi_document: bool = False


class System(Protocol):
    # Names everything but the input that shapes a prediction: code, weights and settings.
    fingerprint: str
    reads_reference: bool
    # For the results: its model and settings, if it has any, and a `description` of them in words.
    about: dict[str, Any]

    def summarize(self, examples: Sequence[Example]) -> Iterator[str]:
        """A summary for each example, in order, yielded as soon as it is ready."""
