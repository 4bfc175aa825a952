"""No page, copy or translation in two splits: within a build, and against earlier datasets."""

import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import wikinewssum
from pipelines.corpus.folder import open_dataset
from tests.commands import assert_balanced, dropped, newssum, write_lines
from tests.invented import headline, prose, source_page, story
from tests.released import released as old_newssum
from tests.servers.dumps import make_dump
from tests.wikinewssum.test_stories import build, released, splits_of
from wikinewssum.schema import SPLITS, story_id


def retold(topic, name, url, lead=""):
    """Another story on `topic`, whose source is the same text after `lead`, at `url`."""
    source = {"language": "en", "text": lead + prose(topic, 9, version=1), "url": url}
    return released(topic, title=name, news=prose(topic, 3, version=name), sources=[source])


def spanish(topic, url, link=""):
    text = f"{prose(topic, 3, 'es')}\n== Fuentes ==\n* {url}\n{{{{publicado}}}}\n{link}"
    return f"Noticia {topic}", text


def build_spanish(web, pages, **options):
    Path("es.xml").write_bytes(make_dump("es", pages))
    return wikinewssum.build("es", dump="es.xml", network=web.network, **options)


def test_a_redirect_to_a_cited_page_drops_the_less_held_out_story(web):
    pages = []
    for n in range(15):
        page = web.site.add(f"/article/{n}", source_page(n))
        _, text = story(n, [web.site.redirect(f"/short/{n}", page, 301)], prose(n, 3, version=5))
        pages += [story(n, [page]), (f"Later {n}", text)]
    dataset = web.build(pages)
    assert_balanced("out")
    placed, rows = dataset.known_splits(), splits_of(dataset)
    for n in range(15):
        twins = {title: placed[story_id("en", title)] for title in (headline(n), f"Later {n}")}
        furthest = max(twins.values(), key=SPLITS.index)
        assert {t: rows[t] for t in twins if t in rows} == {
            title: split for title, split in twins.items() if split == furthest
        }
    assert dropped(dataset)["source_in_other_split"] == 30 - len(rows) > 0


def test_a_portal_stays_in_one_split_and_its_stories_keep_their_other_sources():
    rows = [released(n) for n in range(30)]
    live = " ".join(prose(n, 1, version=7) for n in range(30))
    for row in rows:
        portal = {"language": "en", "title": "", "text": f"{row['title']}. {live}"}
        row["sources"].append(portal | {"url": "http://portal.example/live"})
    rows = [
        row | {"news": f"{row['news']} {' '.join(reversed(live.split()[:40]))}"} for row in rows
    ]
    dataset = build(rows)
    assert_balanced("out")
    assert dataset.sizes["en"] == {"train": 21, "validation": 6, "test": 3}
    assert dropped(dataset) == {"portal_in_other_split": 27}
    assert [len(row["sources"]) for row in dataset.rows(split="test")] == [2, 2, 2]


@pytest.mark.parametrize("tie", ["link from English", "link from Spanish", "cited page"])
def test_translations_follow_an_earlier_dataset_along_a_chain(web, tie):
    urls = [web.site.add(f"/en/{n}", source_page(n)) for n in range(10)]
    links = [f"[[es:Noticia {n}]]" * (tie == "link from English") for n in range(10)]
    english = splits_of(web.build([story(n, [urls[n]], extra=links[n]) for n in range(10)], "en"))
    build([released(99)], "between", keep_splits="en")
    if tie != "cited page":
        urls = [web.site.add(f"/es/{n}", source_page(n, 2, "es")) for n in range(10)]
    links = [f"[[en:{headline(n)}]]" * (tie == "link from Spanish") for n in range(10)]
    pages = [spanish(n, urls[n], links[n]) for n in range(10)]
    translated = splits_of(build_spanish(web, pages, keep_splits="between"))
    assert translated == {f"Noticia {n}": english[headline(n)] for n in range(10)}


@pytest.mark.parametrize("donor", ["old", "old release", "release"])
def test_copies_of_a_donors_rows_never_stand_in_another_split(donor):
    rows = [released(n) for n in range(20)]
    run = old_newssum if "old" in donor else newssum
    run("wikinews", "build", "--stories", write_lines("a.jsonl", rows), "--out", "v1", "--jobs", 1)
    first, folder = splits_of(open_dataset("v1")), "v1"
    if "release" in donor:
        run("publish", "v1", "--save", folder := "release")
    # An old release has the hash of each text, but nothing by which to know a near-copy.
    lead = "" if donor == "old release" else "Reuters reports. "
    copies = [retold(n, f"Copy {n}", f"http://wire.example/{n}", lead) for n in range(10)]
    copies += [retold(n, f"Copy {n}", f"https://www.paper.example/{n}/") for n in range(10, 20)]
    dataset = build(copies, "v2", keep_splits=folder, work="other")
    second = splits_of(dataset)
    assert all(split == first[headline(int(title[5:]))] for title, split in second.items())
    assert {f"Copy {n}" for n in range(10, 20)} <= second.keys()
    assert dropped(dataset)["source_in_other_split"] == 20 - len(second)


def test_a_leaking_old_dataset_is_mended_without_moving_a_row():
    rows = [released(n) for n in range(15)]
    rows += [retold(n, f"Copy {n}", f"http://wire.example/{n}") for n in range(15)]
    old_newssum("wikinews", "build", "--stories", write_lines("a.jsonl", rows), "--out", "out")
    before = splits_of(open_dataset("out"))
    after = splits_of(build(rows))
    assert after.items() < before.items()
    for n in range(15):
        twins = (headline(n), f"Copy {n}")
        furthest = max((before[title] for title in twins), key=SPLITS.index)
        assert {after[title] for title in twins if title in after} == {furthest}


def test_a_trial_binds_nothing_and_forgets_nothing():
    rows = [released(n) for n in range(30)]
    trial = splits_of(build(rows[:10], limit=8, seed=1))
    assert trial.items() <= splits_of(build(rows, "named", keep_splits="out")).items()
    full = splits_of(build(rows))
    assert full == splits_of(build(rows, "fresh"))
    assert not trial.items() <= full.items()
    build([released(n) for n in range(50, 60)], limit=3)
    copies = [retold(n, f"Copy {n}", f"http://paper.example/{n}") for n in range(30)]
    assert splits_of(build(copies, seed=2)) == {f"Copy {n}": full[headline(n)] for n in range(30)}


def test_the_order_of_a_dump_changes_no_row(web):
    pages = [story(n, [web.site.add(f"/{n}", source_page(n))]) for n in range(12)]
    pages.append(story(0, [web.site.url("/0")], prose(0, 3, version=4)))
    for limit in (None, 5):
        ahead = web.build(pages, f"ahead {limit}", limit=limit)
        behind = web.build(pages[::-1], f"behind {limit}", limit=limit)
        assert ahead.ledger["files"] == behind.ledger["files"]


@pytest.mark.parametrize("seed", range(5))
def test_random_chains_have_no_leak_and_keep_the_shares(seed):
    rng = random.Random(seed)
    topics, stories = {}, []
    for topic in range(150):
        family = [released(topic, language=rng.choice(["en", "en", "it"]))]
        name, wire = f"Again {topic}", f"http://wire.example/{topic}"
        relatives = [
            retold(topic, name, f"https://www.paper.example/{topic}?utm_source=feed"),
            retold(topic, name, wire),
            retold(topic, name, wire, "By our correspondent in town. "),
            released(topic, [wire], title=name, news=f"{prose(topic, 3)} More follows."),
        ]
        family += rng.sample(relatives, rng.random() < 0.25)
        topics |= {row["title"]: topic for row in family}
        stories += family
    seen, earlier = defaultdict(set), None
    for step in range(3):
        rows = rng.sample(stories, 100)
        out = earlier if step and rng.random() < 0.5 else f"v{step}"
        options = {"seed": step, "keep_splits": None if out == earlier else earlier, "jobs": 1}
        if rng.random() < 0.3:
            build(rng.sample(stories, 20), out, limit=5, **options)
        dataset = build(rows, out, **options)
        assert_balanced(out)
        if not step:
            assert build(rows[::-1], "mirror", **options).ledger["files"] == dataset.ledger["files"]
        splits = splits_of(dataset)
        for title, split in splits.items():
            seen[topics[title]].add(split)
        shares = Counter(splits.values())
        assert len(splits) >= 85
        assert [shares[s] / len(splits) for s in SPLITS] == pytest.approx([0.7, 0.2, 0.1], abs=0.07)
        earlier = out
    assert all(len(splits) == 1 for splits in seen.values())
