"""Examples from a dataset folder, a Hub name or one file, whatever the corpus."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipelines.corpus.example import Example, divided, marks_as_lines
from pipelines.corpus.hub import download_dataset, is_hub_name
from pipelines.corpus.parts import Part, Row, file_parts, folder_parts, names_splits
from pipelines.corpus.sampling import drawn
from pipelines.errors import NewssumError
from pipelines.files import PathLike
from pipelines.tables.cells import items_of
from pipelines.tables.languages import language_code
from pipelines.text.language import detect_language

TRAINING_SAMPLE = 3000
_SAMPLED_GROUPS = 40


@dataclass(frozen=True)
class View:
    name: str
    parts: list[Part]
    # One file whose rows name no splits.
    unsplit: bool = False
    # Ids of the rows met so far whose text a rebuild could not find. They are passed over.
    gone: set[str] = field(default_factory=set)

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(part.split for part in self.parts))

    def serving_as(self, split: str) -> str:
        """An unsplit file serves as whichever split is asked of it."""
        return "test" if self.unsplit else split

    def examples(
        self, split: str, languages: Sequence[str] = (), limit: int | None = None
    ) -> Iterator[Example]:
        """The split's examples in order, with `limit` the first so many of each language."""
        taken: Counter[str | None] = Counter()
        for part in self.parts:
            skipped = part.language and languages and part.language not in languages
            if part.split != split or skipped or taken[part.language] == limit:
                continue
            for example in map(_with_language, self._read(part)):
                wanted = not languages or example.language in languages
                if wanted and taken[example.language] != limit:
                    taken[example.language] += 1
                    yield example
                elif part.language:
                    break

    def as_declared(self, split: str) -> Iterator[Example]:
        """The split's examples, with "" for a language that the dataset does not name."""
        return (e for part in self.parts if part.split == split for e in self._read(part))

    def languages(self, split: str) -> list[str]:
        found: set[str] = set()
        for part in (part for part in self.parts if part.split == split):
            read = (_with_language(example).language for example in self._read(part))
            found.update([part.language] if part.language else read)
        return sorted(found)

    def sample(self, split: str, seed: int, size: int = TRAINING_SAMPLE) -> list[Example]:
        """A seeded sample. Of a large dataset of ours, it reads only some row groups."""
        parts = [part for part in self.parts if part.split == split]
        chosen = random.Random(seed).sample(parts, min(len(parts), _SAMPLED_GROUPS))
        examples = (example for part in chosen for example in self._read(part))
        return list(map(_with_language, drawn(examples, size, seed)))

    def _read(self, part: Part) -> Iterator[Example]:
        for row in part.rows():
            if example := _example(row, part, self.name):
                yield example
            else:
                self.gone.add(str(row["id"]))


def open_view(dataset: PathLike) -> View:
    path = Path(dataset)
    if path.is_file():
        unsplit = not names_splits(path)
        return View(path.name, file_parts(path, unsplit), unsplit)
    if is_hub_name(path):
        name, path = path.as_posix(), download_dataset(path.as_posix())
    elif path.is_dir():
        name = path.resolve().name
    else:
        raise NewssumError(f"{path} is missing: give a dataset folder, a Hub name or a file.")
    return View(name, folder_parts(path, dataset))


def read_training(dataset: PathLike, seed: int) -> list[Example]:
    """A sample of a dataset's train split, or of a file's rows."""
    view = open_view(dataset)
    return view.sample(view.serving_as("train"), seed)


def _example(row: Row, part: Part, name: str) -> Example | None:
    items = items_of(row.get("documents"))
    texts = [item.get("text") if isinstance(item, dict) else item for item in items]
    summary, *others = items_of(row.get("summary")) or [None]
    if others:
        raise NewssumError(
            f"Row {row['id']} of {name} has several references: use `newssum score`."
        )
    documents = tuple(text for text in texts if isinstance(text, str) and text.strip())
    documents = documents if part.own else divided(documents)
    summary = marks_as_lines(summary) if isinstance(summary, str) else ""
    if not (documents and summary.strip()):
        if _is_true(row.get("changed")):
            return None
        raise NewssumError(
            f"Row {row['id']} of {name} has no {'summary' if documents else 'document'} text. "
            "Remove such rows, as a build does; a release without text needs `newssum rebuild`."
        )
    declared = part.language or language_code(str(row.get("language") or ""))
    crossing = row.get("cross_lingual")
    return Example(
        str(row["id"]),
        declared or "",
        documents,
        summary,
        part.split,
        str(row["source"]) if row.get("source") else None,
        None if crossing in (None, "") else _is_true(crossing),
        _is_true(row.get("changed")),
    )


def _with_language(example: Example) -> Example:
    if example.language:
        return example
    text = example.summary if len(example.summary) > 200 else example.documents[0]
    return replace(example, language=detect_language(text))


def _is_true(cell: object) -> bool:
    return str(cell).lower() in ("true", "1", "yes")
