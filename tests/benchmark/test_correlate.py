import json
import warnings

import numpy as np
import pandas
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import newssum
from pipelines.benchmark import agreement
from tests.commands import newssum as command
from tests.real import real

PEERS = {"spearman": stats.spearmanr, "kendall": stats.kendalltau}


def rated(seed, documents=12, systems=5, levels=5):
    random = np.random.default_rng(seed)
    size = documents * systems
    truth = random.normal(size=size) + np.repeat(random.normal(size=documents), systems)
    frame = pandas.DataFrame(
        {
            "doc_id": np.repeat(np.arange(documents), systems),
            "system": np.tile(np.arange(systems), documents),
            "human": np.round(truth * levels / 5),
            "a": np.round(truth + random.normal(size=size), seed % 3),
            "b": np.round(truth + random.normal(size=size), seed % 3),
        }
    )
    return frame.sample(frac=0.9, random_state=seed)


def peer(statistic, frame):
    with warnings.catch_warnings(action="ignore"):
        return PEERS[statistic](frame.a, frame.human).statistic if len(frame) > 1 else np.nan


@pytest.mark.parametrize("seed", range(6))
def test_correlations_agree_with_scipy(seed, monkeypatch):
    frame = rated(seed, levels=[3, 5, 500][seed // 2], documents=9)
    if seed == 5:
        monkeypatch.setattr(agreement, "_MOST_PAIRWISE", 4)
    found = newssum.correlate(frame, "human", scores="a")
    for statistic in PEERS:
        expected = {
            "summary": peer(statistic, frame),
            "document": np.nanmean([peer(statistic, own) for _, own in frame.groupby("doc_id")]),
            "system": peer(statistic, frame.groupby("system").mean().round(9)),
        }
        for level, value in expected.items():
            assert found.get("a", statistic, level).value == pytest.approx(value)


@pytest.mark.parametrize("seed", range(3))
def test_labels_agree_with_scikit_learn(seed):
    frame = rated(seed).assign(human=lambda frame: frame.human > 0)
    found = newssum.correlate(frame, "human", scores="a,b", thresholds={"a": 1})
    assert found.get("a", "auc").value == pytest.approx(roc_auc_score(frame.human, frame.a))
    expected = balanced_accuracy_score(frame.human, frame.a >= 1)
    assert found.get("a", "balanced_accuracy").value == pytest.approx(expected)
    assert found.thresholds == {"a": 1, "b": None}


def test_a_resample_is_the_statistic_of_the_drawn_documents():
    frame = rated(1)
    columns = (frame[name].to_numpy() for name in ("a", "human", "doc_id", "system"))
    draws = agreement.agreement(*columns, yes_no=False, threshold=None, resamples=4, seed=0)
    for n, counts in enumerate(np.vstack(list(agreement._drawn(12, len(frame), 4, 0)))):
        drawn = frame.loc[frame.index.repeat(counts[frame.doc_id].astype(int))]
        for statistic in PEERS:
            assert draws["summary", statistic].values[n] == pytest.approx(peer(statistic, drawn))
            means = drawn.groupby("system").mean().round(9)
            assert draws["system", statistic].values[n] == pytest.approx(peer(statistic, means))


def test_p_is_students_and_holm_corrects_it():
    gaps = np.r_[0.2, np.random.default_rng(0).normal(0.2, 0.1, 1000)]
    t = 0.2 / gaps[1:].std(ddof=1) / np.sqrt(20 / 19)
    expected = 2 * stats.t.sf(t, 1 / (1 / 19 + 1 / 999))
    assert agreement.difference_p(gaps, 20) == pytest.approx(expected, rel=1e-4)
    frame = rated(0).assign(twin=lambda frame: frame.a * 2, worse=lambda frame: -frame.a)
    tests = newssum.correlate(frame, "human", scores="a,twin,worse").comparisons[:3]
    assert [(test.second, test.p < 0.001) for test in tests[:2]] == [("twin", 0), ("worse", 1)]
    assert tests[0].p_holm == 1
    assert tests[1].p_holm == pytest.approx(3 * tests[1].p, abs=0)


def test_a_fitted_threshold_does_not_flatter_noise():
    random = np.random.default_rng(0)
    columns = {f"s{n}": random.normal(size=40) for n in range(12)}
    frame = pandas.DataFrame({"human": [0, 1] * 20, "perfect": [0, 7] * 20, **columns})
    found = newssum.correlate(frame, "human", scores=["perfect", *columns])
    assert found.get("perfect", "balanced_accuracy").value == 1
    assert np.mean([found.get(name, "balanced_accuracy").value for name in columns]) < 0.55


def test_neither_order_nor_copies_of_rows_change_an_interval():
    frame = rated(2)
    found = newssum.correlate(frame, "human", scores="a,b")
    assert newssum.correlate(frame[::-1], "human", scores="a,b") == found
    doubled = newssum.correlate(pandas.concat([frame, frame]), "human", scores="a")
    assert doubled.get("a")[3:6] == pytest.approx(found.get("a")[3:6])
    loose = frame.drop(columns="doc_id")
    first, second = (newssum.correlate(f, "human", scores="a") for f in (loose, loose[::-1]))
    assert first == second
    assert "--doc-id-column" in first.notes[0]


def test_gaps_and_constant_scores():
    frame = rated(3).reset_index(drop=True).assign(flat=1)
    frame.loc[:2, "human"] = frame.loc[3:6, "b"] = np.nan
    found = newssum.correlate(frame, "human", scores="a,b,flat")
    assert (found.get("a").n, found.get("b").n) == (len(frame) - 3, len(frame) - 7)
    assert found.get("flat")[3:6] == (None, None, None)
    both = frame.dropna()
    gap = peer("spearman", both) - peer("spearman", both.assign(a=both.b))
    assert found.comparisons[0].difference == pytest.approx(gap)
    assert len(found.notes) == 3
    json.dumps(found.as_json(), allow_nan=False)
    assert len(repr(found).splitlines()) == 6
    assert list(found.to_pandas(comparisons=True).second.unique()) == ["b"]


def test_a_score_that_varies_within_few_documents_gets_no_interval_there():
    frame = rated(0, levels=500).assign(a=lambda frame: frame.a * (frame.doc_id < 3))
    found = newssum.correlate(frame, "human", scores="a,b")
    assert found.get("a", level="document")[4:] == (None, None, (frame.doc_id < 3).sum())
    assert {test.level for test in found.comparisons} == {"summary", "system"}


def test_a_row_may_lack_the_key_of_its_rating():
    rows = [{"human": [1, 2], "a": 1}, {"a": 0}, {"human": 2, "a": 2}, {"human": 3}]
    assert newssum.correlate(rows, "human", scores="a").get("a")[3:] == (1, None, None, 2)
    with pytest.raises(newssum.NewssumError, match="no column 'b'"):
        newssum.correlate(rows, "human", scores="b")


def from_cells(tmp_path, cells, **keywords):
    path = tmp_path / "rated.csv"
    path.write_text("human;a\n" + "".join(f"{c};{n}\n" for n, c in enumerate(cells)), "utf-8")
    return newssum.correlate(path, "human", scores="a", **keywords)


def test_spellings_of_ratings(tmp_path):
    assert from_cells(tmp_path, ["−1", "1,5", "N/A", "2,333", "", "3"]).get("a").value == 1
    assert from_cells(tmp_path, ["No", "FALSO", "0", "Sí", "yes", "1"]).get("a", "auc").value == 1
    found = from_cells(tmp_path, ["none", "some", "", "All"], positive="all")
    assert found.get("a", "auc")[3:] == (1, None, None, 3)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2,500"], "line 3: in the column human, 2,500 could be"),
        (["1,5", "2.500"], "decimal or thousands"),
        (["3", "yes"], "has 'yes'"),
        (["1", "inf"], "has 'inf'"),
        (["good", "bad"], "--positive"),
        (["4", "4,0", ""], "the same rating"),
        (["", "NA"], "no rating"),
    ],
)
def test_unclear_ratings_are_refused(tmp_path, cells, message):
    with pytest.raises(newssum.NewssumError, match=message):
        from_cells(tmp_path, cells)


def test_own_metrics_with_their_direction():
    class Errors(newssum.Metric):
        values = (newssum.Value("errors", better="lower"),)

        def score(self, predictions, examples):
            return [text.count("x") for text in predictions]

    rows = [{"summary": "x" * n, "document": "A text.", "ok": n < 3} for n in range(1, 6)]
    metrics = [Errors(), {"size": lambda text, example: len(text)}]
    found = newssum.correlate(rows, "ok", metrics, thresholds={"errors": 2})
    assert found.get("errors", "balanced_accuracy").value == 1
    assert (found.get("errors", "auc").value, found.get("size", "auc").value) == (1, 0)
    assert newssum.correlate(rows, "ok", metrics, negate="size").get("size", "auc").value == 1


def test_the_command_on_summeval():
    path = real("judgments/summeval.jsonl.gz")
    arguments = "--human", "relevance", "--metrics", "length", "--values", "words"
    printed = command("correlate", path, *arguments, "--scores", "coherence").stdout
    frame = pandas.read_json(path, lines=True)
    assert "1,600 summaries, 100 documents, 16 systems" in printed
    assert f"{stats.kendalltau(frame.coherence, frame.relevance).statistic:.3f} (" in printed
    assert "words - coherence" in printed
