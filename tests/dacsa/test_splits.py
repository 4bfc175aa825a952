"""No leak and no useless split, within one dataset and along a chain of them."""

import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import dacsa
from dacsa import output
from pipelines.errors import NewssumError
from pipelines.release.dataset import write_release
from pipelines.samples import page_html
from tests.commands import assert_balanced, dropped, error_of, newssum, write_lines
from tests.invented import prose
from tests.released import released
from tests.servers.web import Site
from tests.web.fetching import QUICK


def pair(topic, source=None, language="es", version=0, **fields):
    """The title names the story, so that a test can follow its copies."""
    article, summary = prose(topic, 8, language, version), prose(topic, 1, language, version + 50)
    row = {"title": f"{topic}/{version}", "article": article, "summary": summary}
    return row | ({"url": f"https://{source}.example/n/{topic}"} if source else {}) | fields


def corpus(language="es", **sizes):
    return [pair(f"{language}{s}-{n}", s, language) for s in sizes for n in range(sizes[s])]


def copy_of(row, source, byline="Agencias. "):
    url = f"https://{source}.example/copy/{row['title']}"
    summary = f"{source} {row['summary']}"
    return {
        "title": row["title"],
        "url": url,
        "article": byline + row["article"],
        "summary": summary,
    }


def build(rows, out="out", **options):
    return dacsa.build(out, write_lines("pairs.jsonl", rows), jobs=1, **options)


def rows_of(dataset):
    splits = dataset.ledger["splits"]
    return [row | {"split": split} for split in splits for row in dataset.rows(split=split)]


def assert_no_leak(rows):
    seen = defaultdict(set)
    for row in rows:
        seen["story", row["title"]].add(row["split"])
        seen["address", row["url"] or row["id"]].add(row["split"])
        seen["source", row["source"]].add(row["split"] == "test.ni")
    assert {key: splits for key, splits in seen.items() if len(splits) > 1} == {}


def assert_even(dataset, least_train):
    for language, sizes in dataset.sizes.items():
        assert sizes["train"] >= least_train * sum(sizes.values())
        sources = dataset.ledger["sources"][language].values()
        tested = {(own.get("validation", 0), own.get("test.i", 0)) for own in sources} - {(0, 0)}
        ((validation, testi),) = tested
        assert validation == testi


def test_an_address_that_was_crawled_twice_stands_in_one_split():
    first = corpus(a=40, b=40, c=10)
    rows = first + [pair(r["title"], version=1, url=r["url"] + "?utm_source=x") for r in first]
    dataset = build(rows)
    written = rows_of(dataset)
    assert_no_leak([row | {"url": row["url"].split("?")[0]} for row in written])
    assert_even(dataset, 0.7)
    assert dropped(dataset) == {"same_address": 2 * dataset.sizes["es"]["test.i"]}
    assert_balanced("out")
    assert rows_of(build(rows)) == written


def test_copies_of_rows_from_anywhere_up_the_chain_stay_out_of_other_splits():
    first = rows_of(build(corpus(a=30, b=30, c=10), "v1"))
    build(corpus(d=30, e=30), "v2", keep_splits="v1")
    copies = [copy_of(row, "z") for row in first]
    # Cleaning would take off the byline, and leave the very articles under a newspaper's new name.
    third = build(copies + corpus(x=40, y=40), "v3", keep_splits="v2", clean=False)
    assert dropped(third) == {"copy_of_earlier_row": 70}
    assert_even(third, 0.7)


def test_a_newspapers_own_edits_keep_their_splits_without_addresses():
    rows = [row | {"url": None, "source": row["url"][8]} for row in corpus(a=30, b=30, c=10)]
    before = {row["title"]: row["split"] for row in rows_of(build(rows))}
    edited = build([row | {"article": f"Hoy. {row['article']}"} for row in rows], seed=4)
    assert {row["title"]: row["split"] for row in rows_of(edited)} == before


def test_a_test_row_that_turns_into_a_training_text_goes_and_testi_stays_balanced():
    rows = corpus(a=60, b=60)
    first = rows_of(build(rows))
    tested = next(row for row in first if row["split"] == "test.i")
    changed = copy_of(first[0], "a") | {"url": tested["url"]}
    again = build([changed if row["url"] == tested["url"] else row for row in rows])
    assert dropped(again) == {"near_duplicate": 1, "unbalanced": 3}
    assert_no_leak(first + rows_of(again))
    assert_even(again, 0.7)


def test_a_small_newspaper_that_loses_its_test_row_leaves_the_others_theirs():
    rows = corpus(**{f"paper{n}": 20 for n in range(6)})
    first = build(rows)
    sizes, lost = first.sizes["es"], next(first.rows(split="test.i"))
    again = build([row for row in rows if row["url"] != lost["url"]])
    assert dropped(again) == {"unbalanced": 1}
    assert again.sizes["es"]["test.i"] == sizes["test.i"] - 1
    assert_even(again, 0.7)


BILINGUAL = corpus("ca", both=15, a=40, b=40) + corpus("es", both=40, c=40, d=10)


def test_a_newspaper_is_unseen_in_all_languages_or_none():
    assert_no_leak(rows_of(build(BILINGUAL)))
    small = build(corpus("ca", both=8, a=40, b=40) + corpus("es", both=12, c=40, d=40), "small")
    assert [own["both.example"] for own in small.ledger["sources"].values()] == [
        {"test.ni": 8},
        {"test.ni": 12},
    ]


def test_an_outlets_two_sites_are_one_newspaper():
    rows = [pair(n, url=f"https://elperiodico.com/{n}") for n in range(5)]
    rows += [pair(n, language="ca", url=f"https://elperiodico.cat/{n}") for n in range(5, 10)]
    assert len({row["source"] for row in build(rows).rows()}) == 1


def test_a_released_dataset_with_a_half_seen_newspaper_loses_its_seen_rows():
    released("dacsa", "build", write_lines("pairs.jsonl", BILINGUAL), "--out", "out", "--jobs", 1)
    dataset = build(BILINGUAL)
    assert dropped(dataset) == {"held_out_source": 40}
    assert_no_leak(rows_of(dataset))
    assert rows_of(build(BILINGUAL)) == rows_of(dataset)


def test_many_newspapers_leave_most_pairs_to_train_on():
    dataset = build(corpus(**{f"paper{n}": 6 for n in range(100)}))
    assert_even(dataset, 0.8)
    assert len(dataset.sizes["es"]) == 4


@pytest.mark.parametrize(
    "names",
    [
        ("train", "validation", "test"),
        ("Train-00000-of-00001", "dev", "test_1"),
        ("es_train", "es_val", "es.test"),
        ("train/part-0", "valid/part-0", "test/part-0"),
    ],
)
def test_files_named_after_splits_keep_them_and_name_no_newspaper(names):
    expected = {}
    for name, split in zip(names, ("train", "validation", "test.i"), strict=True):
        rows = [pair(f"{split}{n}") for n in range(8)]
        expected |= {row["title"]: split for row in rows}
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        write_lines(f"in/{name}.jsonl", rows)
    rows = rows_of(dacsa.build("out", "in", jobs=1))
    assert {row["title"]: row["split"] for row in rows} == expected
    assert {row["source"] for row in rows} == {"unknown"}
    anew = dacsa.build("anew", "in", resplit=True, jobs=1)
    assert anew.sizes["es"] == {"train": 22, "validation": 1, "test.i": 1}


def test_numbered_files_are_not_different_newspapers():
    names = ["part-0", "part-1", "0002", "diari_2019", "diari_2020", "tv3", "dev_news"]
    files = [write_lines(f"{name}.jsonl", [pair(f"{name}{n}") for n in range(3)]) for name in names]
    sources = Counter(row["source"] for row in dacsa.build("out", files, jobs=1).rows())
    assert sources == {"unknown": 9, "diari": 6, "tv3": 3, "dev_news": 3}


def test_folders_of_pages_named_after_splits_or_years_are_not_newspapers():
    for n, folder in enumerate(["test", "2019", "diari"]):
        row = pair(n)
        page = {"title": "Obras", "standfirst": row["summary"], "text": row["article"]}
        Path("in", folder).mkdir(parents=True)
        Path("in", folder, "a.html").write_text(page_html(page | {"date": "2020-03-05"}), "utf-8")
    sources = Counter(row["source"] for row in dacsa.build("out", "in", jobs=1).rows())
    assert sources == {"unknown": 2, "diari": 1}


def test_a_release_without_text_passes_its_splits_on():
    rows = corpus(a=30, b=30, c=10)
    gone = pair("gone", "c")
    first = rows_of(build([*rows, gone]))
    write_release(build(rows), Path("release"), False, None)
    moved = [copy_of(gone, "z"), *(copy_of(row, "z", byline="") for row in rows[::2])]
    second = build(rows[1::2] + moved + corpus(a=90, b=90)[30:90], "v2", keep_splits="release")
    assert dropped(second)["copy_of_earlier_row"] == len(moved)
    assert_no_leak(first + rows_of(second))


def test_a_split_column_is_kept_less_its_leaks():
    labels = ["train"] * 7 + ["Dev", "test", "TEST"]
    rows = [row | {"split": labels[n % 10]} for n, row in enumerate(corpus(a=20, b=20, c=10))]
    leaks = [copy_of(rows[9], "a"), pair("other", url=rows[8]["url"]), rows[7]]
    table = rows + [row | {"split": "train"} for row in leaks]
    for _ in range(2):
        dataset = build(table)
        assert dataset.sizes["es"] == {"train": 35, "validation": 5, "test.i": 10}
        assert_no_leak(rows_of(dataset))
    with pytest.raises(NewssumError, match=r"another split.*new folder.*--resplit"):
        build([row | {"split": "train"} for row in rows])
    with pytest.raises(NewssumError, match=r"'fold 3'.*--resplit"):
        build([rows[0] | {"split": "fold 3"}], "other")


def test_kept_splits_that_are_far_from_the_rule_stop_the_build():
    before = rows_of(build(corpus(big=18, mid=20, other=20, tiny=20)))
    write_lines("full.jsonl", corpus(big=200, mid=60, other=50, tiny=20))
    command = ["dacsa", "build", "full.jsonl", "--out", "out", "--jobs", 1]
    error = error_of(*command)
    assert all(part in error for part in ("big.example", "new folder", "--allow-uneven"))
    newssum(*command, "--allow-uneven")
    kept = dacsa.build("out", "full.jsonl", hold_out="big.example", jobs=1)
    assert kept.sizes["es"]["test.ni"] == 200
    assert_no_leak(before + rows_of(kept))
    assert_even(dacsa.build("fresh", "full.jsonl", jobs=1), 0.7)


def test_a_limited_crawl_binds_no_split():
    def crawl_and_build(site, limit, seed):
        dacsa.crawl(site.url("/feed.xml"), limit=limit, network=QUICK, jobs=1)
        return dacsa.build("out", seed=seed, jobs=1)

    with Site() as site:
        paths = [f"/noticias/2020/obras-en-el-puente-{n}.html" for n in range(40)]
        for n, path in enumerate(paths):
            row = pair(n)
            page = {"title": f"Obras {n}", "standfirst": row["summary"], "text": row["article"]}
            site.add(path, page_html(page | {"date": "2020-03-05"}))
        items = "".join(f"<item><link>{site.url(path)}</link></item>" for path in paths)
        site.add("/feed.xml", f"<rss><channel>{items}</channel></rss>")
        assert crawl_and_build(site, 20, 1).trial
        full = rows_of(crawl_and_build(site, None, 2))
        assert full == rows_of(dacsa.build("fresh", seed=2, jobs=1))
        assert not crawl_and_build(site, 20, 3).trial
        assert rows_of(dacsa.build("out", seed=4, jobs=1)) == full


def test_the_order_of_rows_and_files_changes_nothing(monkeypatch):
    rows = corpus(a=40, b=40, c=10)
    rows += [row | {"url": row["url"] + "/", "date": "2020-01-02"} for row in rows[::3]]
    first = rows_of(build(rows))
    random.Random(0).shuffle(rows)
    monkeypatch.setattr(output, "_RUN", 16)
    files = [write_lines(f"{n}.jsonl", rows[n::5]) for n in range(5)]
    assert rows_of(dacsa.build("other", files, jobs=1)) == first


def random_corpus(rng, sources, earlier, step):
    """New stories, most or none of the earlier ones, and every kind of copy of either."""
    rows = [
        pair(f"{step}{language}{source}-{n}", source, language)
        for source, languages in sources.items()
        for language, size in languages.items()
        for n in range(rng.randint(size // 2 + 3, size + 3))
    ]
    share = rng.choice([0, 0.9, 1, 1])
    rows += [row for row in earlier if rng.random() < share]
    for row in rng.sample(rows + earlier, 25):
        language = "ca" if " dels " in row["article"] else "es"
        source = rng.choice([name for name in sources if language in sources[name]])
        rewritten = pair(row["title"], None, language, step + 1, url=row["url"])
        cut = copy_of(row, source) | {"article": " ".join(row["article"].split()[:110])}
        rows.append(rng.choice([copy_of(row, source), copy_of(row, source, ""), rewritten, cut]))
    return rng.sample(rows, len(rows))


@pytest.mark.parametrize("seed", range(6))
def test_random_chains_have_no_leak_and_no_split_far_from_the_rule(seed):
    rng = random.Random(seed)
    count, most = rng.choice([(1, 60), (3, 40), (5, 30), (9, 20), (30, 5)])
    sources = {"first": {"ca": 30, "es": 30}}
    history, earlier, folder, built = [], [], None, 0
    for step in range(4):
        for number in range(count if step == 0 else rng.randint(0, 2)):
            languages = rng.choice([["ca"], ["es"], ["es"], ["ca", "es"]])
            sources[f"s{step}x{number}"] = {name: rng.randint(1, most) for name in languages}
        rows = random_corpus(rng, sources, earlier, step)
        out = folder if folder and rng.random() < 0.5 else f"v{step}"
        options = {"keep_splits": None if out == folder else folder, "seed": rng.randrange(3)}
        try:
            dataset = build(rows, out, lang="ca,es", **options)
        except NewssumError as error:
            assert step and "far from the rule" in str(error)
            continue
        written = rows_of(dataset)
        history += written
        assert_no_leak(history)
        assert_even(dataset, 0.6 if step else 0.7)
        assert_balanced(out)
        if step == seed % 4:
            assert rows_of(build(rows[::-1], out, lang="ca,es", **options)) == written
        earlier, folder, built = rows, out, built + 1
    assert built >= 2
