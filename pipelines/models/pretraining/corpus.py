"""Texts turned into a tokeniser and windows of tokens, once for each output folder."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from tokenizers.processors import TemplateProcessing

from pipelines.console import log, progress
from pipelines.errors import NewssumError
from pipelines.files import check_format, read_json, write_json, write_text
from pipelines.models.pretraining.documents import (
    Document,
    Input,
    Unseen,
    input_digest,
    read_documents,
    scored_documents,
    sentences_of,
)
from pipelines.models.pretraining.tasks import (
    END,
    SENTENCE_MASK,
    SPECIAL_TOKENS,
    START,
    Windows,
    cut_windows,
    writing_windows,
)
from pipelines.stages.fingerprint import fingerprint, input_fingerprint
from pipelines.stages.workers import batched, mapped

_SCHEMA = pa.schema([("key", pa.uint64()), ("sentences", pa.list_(pa.string()))])
_HELD_OUT_SHARE = 0.02
_MOST_HELD_OUT = 500
_FORMAT = 1
_MANIFEST = "corpus.json"
_SAMPLE_CHARACTERS = 200_000_000
_LEFT_OUT_TO_WARN = 0.2


@dataclass(frozen=True)
class Encoding:
    """All that shapes the tokens, but for the texts. `max_length` counts <s> and </s>."""

    vocab_size: int
    max_length: int
    lang: tuple[str, ...] = ()
    document: str = "auto"


@dataclass(frozen=True)
class TokenizedCorpus:
    tokenizer: Tokenizer
    train: Windows
    held_out: Windows
    counts: dict[str, int]
    # Of the tokeniser and the tokens themselves.
    digest: str


def prepare_corpus(
    inputs: list[Input], folder: Path, encoding: Encoding, jobs: int, in_use: bool = False
) -> None:
    """Does nothing if `folder` is up to date. `in_use` says that weights depend on its tokens."""
    key = {"texts": fingerprint([input_digest(each) for each in inputs]), **asdict(encoding)}
    key["lang"] = sorted(encoding.lang)
    if not _is_prepared(folder, key, in_use):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MANIFEST).unlink(missing_ok=True)
        built = _build(inputs, folder, encoding, jobs)
        write_json(folder / _MANIFEST, {"format": _FORMAT, "key": key, **built})


def open_corpus(folder: Path) -> TokenizedCorpus:
    manifest = read_json(folder / _MANIFEST)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    train, held_out = (
        Windows(folder / name, tokenizer.get_vocab_size()) for name in ("train", "held-out")
    )
    return TokenizedCorpus(tokenizer, train, held_out, manifest["counts"], manifest["digest"])


def _is_prepared(folder: Path, key: dict[str, Any], in_use: bool) -> bool:
    if not (folder / _MANIFEST).exists():
        return False
    manifest = read_json(folder / _MANIFEST)
    check_format(manifest["format"], _FORMAT, f"The encoded text in {folder}")
    changed = [name.replace("_", "-") for name in key if key[name] != manifest["key"].get(name)]
    if changed and in_use:
        raise NewssumError(
            f"The output folder holds a run with other {', '.join(changed)}: "
            "repeat its command, or give another --out."
        )
    return not changed and all(
        (folder / name).is_file() and (folder / name).stat().st_size == size
        for name, size in manifest["files"].items()
    )


def _build(inputs: list[Input], folder: Path, encoding: Encoding, jobs: int) -> dict[str, Any]:
    spool = folder / "sentences.arrow"
    try:
        last_held_out = _write_spool(
            _documents(inputs, encoding), scored_documents(inputs), spool, jobs
        )
        log.info("Training the tokeniser.")
        tokenizer = _train_tokenizer(_sample(spool, last_held_out), encoding.vocab_size)
        write_text(folder / "tokenizer.json", tokenizer.to_str())
        counts = _encode(spool, last_held_out, tokenizer, encoding.max_length - 2)
    finally:
        spool.unlink(missing_ok=True)
    _review(counts, encoding)
    files = [folder / "tokenizer.json", *folder.glob("train.*"), *folder.glob("held-out.*")]
    return {
        "counts": counts,
        "digest": fingerprint({file.name: input_fingerprint(file) for file in files}),
        "files": {file.name: file.stat().st_size for file in sorted(files)},
    }


def _documents(inputs: list[Input], encoding: Encoding) -> Iterator[Document]:
    for given in inputs:
        empty = True
        for document in read_documents(given, encoding.lang, encoding.document):
            empty = empty and not document.text.strip()
            yield document
        if empty:
            log.warning("%s gave no training text: check it, and --lang.", given.path)


def _train_tokenizer(texts: Iterable[str], size: int) -> Tokenizer:
    """Byte-level BPE."""
    tokenizer = Tokenizer(models.BPE())
    # Pretraining sees sentences without their line breaks, so fine-tuning must see none either.
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
    )
    # With a space before every sentence, its tokens do not give away that it came first.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", 1, 0)])
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=list(SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = TemplateProcessing(
        single="<s> $A </s>",
        pair="<s> $A </s> </s> $B </s>",
        special_tokens=[("<s>", START), ("</s>", END)],
    )
    tokenizer.encode_special_tokens = True  # "</s>" in a document is text
    return tokenizer


def for_transformers(tokenizer: Tokenizer, max_length: int) -> Any:
    from transformers import PreTrainedTokenizerFast

    names = ("bos_token", "pad_token", "eos_token", "unk_token", "mask_token")
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        **dict(zip(names, SPECIAL_TOKENS, strict=False)),
        extra_special_tokens=[SPECIAL_TOKENS[SENTENCE_MASK]],
        model_max_length=max_length,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        clean_up_tokenization_spaces=False,
    )


def _sample(spool: Path, last_held_out: int) -> list[str]:
    """The training documents with the highest keys, which is a fair draw from all the inputs."""
    kept: list[tuple[int, str]] = []
    size = 0
    for batch in _read_spool(spool):
        for key, sentences in batch:
            if key > last_held_out:
                heapq.heappush(kept, (key, text := " ".join(sentences)))
                size += len(text)
                while size > _SAMPLE_CHARACTERS:
                    size -= len(heapq.heappop(kept)[1])
    return [text for _, text in kept]


def _encode(spool: Path, last_held_out: int, tokenizer: Tokenizer, size: int) -> dict[str, int]:
    documents = tokens = 0
    vocab_size = tokenizer.get_vocab_size()
    with (
        writing_windows(spool.with_name("train"), vocab_size) as train,
        writing_windows(spool.with_name("held-out"), vocab_size) as held_out,
        progress("encode", None, "documents") as advance,
    ):
        for batch in _read_spool(spool):
            texts = [sentence for _, sentences in batch for sentence in sentences]
            encoded = iter(tokenizer.encode_batch_fast(texts, add_special_tokens=False))
            for key, sentences in batch:
                ids = [each.ids for each in islice(encoded, len(sentences))]
                tokens += sum(map(len, ids))
                for window in cut_windows(ids, size):
                    (train if key > last_held_out else held_out).add(window)
            documents += len(batch)
            advance(len(batch))
    return {
        "documents": documents,
        "vocabulary": vocab_size,
        "train_windows": train.windows,
        "train_tokens": train.tokens,
        "held_out_windows": held_out.windows,
        "held_out_tokens": held_out.tokens,
        "left_out_tokens": tokens - train.tokens - held_out.tokens,
    }


def _review(counts: dict[str, int], encoding: Encoding) -> None:
    if not (counts["train_windows"] and counts["held_out_windows"]):
        raise NewssumError(
            f"Too few documents have two sentences that fit in {encoding.max_length} tokens: "
            "give more text, or raise --max-length."
        )
    left_out = counts["left_out_tokens"]
    share = left_out / (left_out + counts["train_tokens"] + counts["held_out_tokens"])
    if share > _LEFT_OUT_TO_WARN:
        log.warning(
            "%.0f%% of the text is left out, in sentences that share a window with no other: "
            "check --document and --max-length.",
            100 * share,
        )
    if counts["vocabulary"] < encoding.vocab_size:
        log.warning(
            "The text is only enough for %d of the %d tokens of the vocabulary.",
            *(counts["vocabulary"], encoding.vocab_size),
        )


def _write_spool(
    documents: Iterable[Document], scored: Iterable[Document], path: Path, jobs: int
) -> int:
    """Leave out what `documents` copy of `scored`, and return the highest key that is held out.

    A key is a hash of the text, so copies of a document fall on the same side, and neither the
    seed nor the order of the inputs changes which side that is.
    """
    unseen = Unseen(s for batch in _split_all(scored, jobs) for each in batch for s in each)
    lowest: list[int] = []
    count = 0
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with (
        pa.ipc.new_stream(str(path), _SCHEMA, options=options) as file,
        progress("read", None, "documents") as advance,
    ):
        for batch in _split_all(documents, jobs):
            kept = list(filter(None, map(unseen.removed_from, batch)))
            keys = [xxhash.xxh3_64_intdigest(" ".join(sentences).encode()) for sentences in kept]
            file.write_batch(pa.record_batch([keys, kept], schema=_SCHEMA))
            keys = [key for key, sentences in zip(keys, kept, strict=True) if len(sentences) > 1]
            lowest = heapq.nsmallest(2 * _MOST_HELD_OUT, {*lowest, *keys})
            count += len(keys)
            advance(len(batch))
    if unseen.documents_met:
        log.info(
            f"Left out what {unseen.documents_met:,} documents copy of validation and test splits."
        )
    if len(lowest) < 2:
        raise NewssumError(
            "Pretraining needs two or more different documents of several sentences, and found "
            f"{len(lowest)}: give more text, or check --lang and --document."
        )
    # Half at most, for a corpus that is mostly copies.
    return lowest[min(int(_HELD_OUT_SHARE * count), len(lowest) // 2 - 1)]


def _read_spool(path: Path) -> Iterator[list[tuple[int, list[str]]]]:
    """Batches of each document's key and sentences."""
    with pa.OSFile(str(path)) as file:
        for batch in pa.ipc.open_stream(file):
            yield list(zip(batch["key"].to_pylist(), batch["sentences"].to_pylist(), strict=True))


def _split_all(documents: Iterable[Document], jobs: int) -> Iterator[list[list[str]]]:
    return mapped(_split, batched(documents, lambda document: len(document.text)), jobs)


def _split(documents: list[Document]) -> list[list[str]]:
    return [sentences_of(document) for document in documents]
