"""What pretraining reads, as its encoded windows show it."""

import gzip
import re
import textwrap
from pathlib import Path

import pytest

pytest.importorskip("tokenizers")

import dacsa
from pipelines.errors import NewssumError
from pipelines.models.pretraining.corpus import Encoding, open_corpus, prepare_corpus
from pipelines.models.pretraining.documents import find_inputs, read_documents, sentences_of
from pipelines.models.pretraining.tasks import SPECIAL_TOKENS
from tests.commands import snapshot, write_lines
from tests.invented import prose
from tests.real import real


def encoded(*paths, folder="cache", jobs=1, **settings):
    encoding = Encoding(**{"vocab_size": 400, "max_length": 4000} | settings)
    prepare_corpus(find_inputs(list(map(Path, paths)), Path("out")), Path(folder), encoding, jobs)
    return open_corpus(Path(folder))


def texts(corpus, *parts):
    parts = parts or (corpus.train, corpus.held_out)
    ids = (part[n].tokens.tolist() for part in parts for n in range(len(part)))
    return sorted(map(corpus.tokenizer.decode, ids))


def line(topic, sentences=4):
    return " ".join(prose(topic, sentences).split())


def test_only_a_datasets_train_split_is_read():
    rows = [
        {"article": prose(n, 14, "es"), "summary": prose(n, 1, "es", 1), "source": "ab"[n // 36]}
        for n in range(40)
    ]
    table = write_lines("pairs.jsonl", rows)
    dataset = dacsa.build("all/set", table, hold_out="b", per_source=4, work="all/work", jobs=1)
    assert set(dataset.sizes["es"]) == {"train", "validation", "test.i", "test.ni"}
    train = sorted(" ".join(row["article"].split()) for row in dataset.rows(split="train"))
    assert texts(encoded("all/set")) == train
    assert texts(encoded("all", folder="from above")) == train
    with pytest.raises(NewssumError, match="not of its dataset's train split"):
        encoded("all/set/es/test.i-00000.parquet")


@pytest.mark.parametrize("unit", ["line", "file"])
def test_other_inputs_bring_no_validation_or_test_text(unit):
    rows = [
        {"article": prose(n, 14, "es"), "summary": prose(n, 1, "es", 1), "source": "ab"[n // 36]}
        for n in range(40)
    ]
    table = write_lines("pairs.jsonl", rows)
    dataset = dacsa.build("set", table, hold_out="b", per_source=2, jobs=1)
    scored = [row for split in ("validation", "test.i") for row in dataset.rows(split=split)]
    copies = [
        f"Portada. {row['summary']} {' '.join(row['article'].split()[:96])}" for row in scored
    ]
    fresh = [line(n) for n in range(50, 60)]
    Path("crawl.txt").write_text("\n".join([*fresh, *map(str.upper, copies)]), encoding="utf-8")
    found = " ".join(texts(encoded("set", table, "crawl.txt", document=unit))).lower()
    assert all(text.lower() in found for text in fresh)
    for row in scored:
        assert row["summary"].lower() not in found
        assert row["article"][:90].lower() not in found
    assert all(row["article"][:90].lower() in found for row in dataset.rows(split="train"))


def test_a_file_named_like_a_test_split_is_refused():
    Path("test.txt").write_text("\n".join(map(line, range(6))))
    with pytest.raises(NewssumError, match="named like a held-out split"):
        encoded("test.txt")


def test_hard_wrapped_text_keeps_its_sentences():
    Path("wrapped.txt").write_text("\n\n".join(textwrap.fill(line(n), 70) for n in range(6)))
    Path("plain.txt").write_text("\n".join(map(line, range(6))))
    assert list(filter(None, articles(Path("wrapped.txt")))) == list(
        filter(None, articles(Path("plain.txt")))
    )
    Path("heading.txt").write_text(f"A heading\n{line(0, 1)}\n\n{line(1)}")
    assert articles(Path("heading.txt"))[0] == ["A heading", line(0, 1)]


def test_a_folder_gives_each_kind_of_text_but_no_held_out_split():
    Path("texts/more").mkdir(parents=True)
    Path("texts/more/one.txt").write_text(prose(0, 4))
    Path("texts/two.txt.gz").write_bytes(gzip.compress(prose(1, 4).encode()))
    Path("texts/news_test.txt").write_text(prose(2, 4))
    rows = [{"text": line(3)}, {"text": line(4), "split": "test"}, {"text": line(5), "lang": "ca"}]
    write_lines("texts/rows.jsonl", [{"split": "train", "lang": "en"} | row for row in rows])
    corpus = encoded("texts", "texts/two.txt.gz", lang=("en",))
    assert texts(corpus) == sorted(map(line, (0, 1, 3)))


def test_a_text_file_is_cut_at_blank_lines_or_else_at_lines():
    documents = sorted(map(line, range(6)))
    Path("lines.txt").write_text("\n".join(documents))
    Path("blocks.txt").write_text("\r\n\r\n".join(d.replace(". ", ".\r\n") for d in documents))
    assert texts(encoded("lines.txt")) == texts(encoded("blocks.txt", folder="b")) == documents
    with pytest.raises(NewssumError, match="two or more different documents"):
        encoded("blocks.txt", document="line")


def test_special_tokens_in_a_document_stay_text():
    documents = sorted(f"{line(n)} It {' '.join(SPECIAL_TOKENS)} ends 猫." for n in range(4))
    Path("a.txt").write_text("\n".join(documents), encoding="utf-8")
    assert texts(encoded("a.txt")) == documents


def test_no_copy_of_a_held_out_document_is_trained_on():
    Path("a.txt").write_text("\n".join([line(n, 6) for n in range(60)] * 2))
    corpus = encoded("a.txt", max_length=160)
    assert texts(corpus, corpus.held_out)
    assert not set(texts(corpus, corpus.train)) & set(texts(corpus, corpus.held_out))
    assert max(len(corpus.train[n].tokens) for n in range(len(corpus.train))) <= 158
    assert all(text.startswith("The ") and text.endswith(".") for text in texts(corpus))


def test_workers_change_no_token(monkeypatch):
    Path("a.txt").write_text("\n".join(map(line, range(30))))
    alone = encoded("a.txt")
    monkeypatch.setattr("pipelines.stages.workers._BATCH_CHARACTERS", 500)
    assert encoded("a.txt", folder="b", jobs=2).digest == alone.digest


def test_damaged_tokens_are_encoded_again():
    Path("a.txt").write_text("\n".join(map(line, range(6))))
    encoded("a.txt")
    before = snapshot("cache")
    Path("cache/train.tokens").write_bytes(b"")
    encoded("a.txt")
    assert snapshot("cache") == before


def test_a_truncated_file_is_an_error():
    Path("a.txt.gz").write_bytes(gzip.compress("\n".join(map(line, range(50))).encode())[:-99])
    with pytest.raises(NewssumError, match=r"a\.txt\.gz cannot be read"):
        encoded("a.txt.gz")


def articles(path):
    (given,) = find_inputs([path], Path("out"))
    return [sentences_of(document) for document in read_documents(given, [], "auto")]


def test_a_dump_gives_prose_and_no_sentence_with_a_hole():
    text = """{{Infotaula|nom=Lira}}
[[Fitxer:Lira.jpg|miniatura|El [[port]] de nit.]]
'''Lira''' ({{AFI|x}}) és un [[municipi|poble]] de [[Tarsa]].&lt;ref&gt;Nota.&lt;/ref&gt;
Fa {{unitat|3|km}} de llarg. Té dos [[port]]s.{{cal citació}}
== Història ==
* Un element de llista.
{|
| Una cel·la.
|}
[[Categoria:Pobles]]"""
    page = "<page><title>L</title><ns>{}</ns><id>1</id><revision><text>{}</text></revision></page>"
    Path("cawiki.xml").write_text(
        '<mediawiki xml:lang="ca"><siteinfo><namespaces><namespace key="6">Fitxer</namespace>'
        '<namespace key="14">Categoria</namespace></namespaces></siteinfo>'
        f"{page.format(0, text)}{page.format(1, 'Una discussió.')}</mediawiki>",
        encoding="utf-8",
    )
    assert articles(Path("cawiki.xml")) == [["Lira és un poble de Tarsa.", "Té dos ports."]]


def test_a_real_wikipedia_dump_gives_clean_prose():
    found = articles(real("wikipedia/enwiki-shortened.xml.bz2"))
    assert (
        found[0][2] == "Anarchism considers the state to be undesirable, unnecessary, and harmful."
    )
    text = "\n".join(sentence for article in found for sentence in article)
    assert len(text) > 2_300_000
    assert not re.findall(r"\[\[|\{\{|''|<ref|&nbsp|\dpx|Category:|File:|REDIRECT|\(\)", text)


def test_a_list_of_documents_in_a_csv_is_read_as_its_texts():
    documents = [line(topic) for topic in range(3)]
    Path("stories.csv").write_text(f'id,documents\n1,"{documents}"\n', encoding="utf-8")
    [table] = find_inputs([Path("stories.csv")], Path("out"))
    assert [document.text for document in read_documents(table, [], "auto")] == documents
