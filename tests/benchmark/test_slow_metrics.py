"""`support` and `salience` in `score`, `benchmark` and `correlate`."""

import pytest
from selectolax.lexbor import LexborHTMLParser

import newssum
from pipelines.benchmark import cache
from pipelines.console import watched
from pipelines.metrics.support import Support
from tests.browser import MARKUP
from tests.models.tiny import tiny_classifier

COPIED, INVENTED = "The ferry stopped on Monday.", "The bridge cost 90 million <b>euros</b>."
DOCUMENTS = [f"{COPIED} The bridge {MARKUP} opened with {n} lanes." for n in range(6)]
ROWS = [{"document": text, "summary": "The bridge opened.", "language": "en"} for text in DOCUMENTS]


@pytest.fixture(scope="module")
def scoring(tmp_path_factory):
    model = tiny_classifier(tmp_path_factory.mktemp("model"), answer="contradiction")
    return newssum.Scoring(support_model=model, embedding_model=model)


def test_a_stopped_benchmark_goes_on_and_its_report_shows_evidence(scoring, tmp_path, monkeypatch):
    examine, seen = Support.examine, []

    def stopping_once(self, predictions, examples):
        seen.append(len(predictions))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return examine(self, predictions, examples)

    def run():
        given = {"mixed": [f"{COPIED} {INVENTED}"] * 6, "copy": [COPIED] * 6}
        metrics = "support,salience"
        return newssum.benchmark(
            ROWS, predictions=given, metrics=metrics, scoring=scoring, out=tmp_path
        )

    monkeypatch.setattr(Support, "examine", stopping_once)
    monkeypatch.setattr(cache, "SLOW_STEP", 4)
    with pytest.raises(KeyboardInterrupt):
        run()
    results = run()
    assert seen == [4, 4, 4, 4]
    assert {"metric:support", "metric:salience"} <= set(results.signature.split("|"))
    for name in ("results.md", "results.tex", "report.html"):
        assert all(label in (tmp_path / name).read_text() for label in ("Support", "Salience"))
    page = LexborHTMLParser((tmp_path / "report.html").read_text())
    assert "".join(part.text() for part in page.css(".unsupported")) == INVENTED * 6
    assert all(MARKUP in evidence.text() for evidence in page.css(".evidence"))
    assert len(page.css(".evidence")) == 6
    assert not page.css("script, img, #live, .evidence b")


def test_score_needs_no_reference_and_keeps_the_order_of_rows(scoring):
    rows = [{"prediction": p, "document": d} for d in DOCUMENTS[::-1] for p in (INVENTED, COPIED)]
    steps = []
    with watched(steps.append):
        scored = newssum.score(rows, metrics="support,salience", scoring=scoring)
    assert [row["support"] >= 50 for row in scored.rows()] == [False, True] * 6
    assert {"support", "salience"} <= {step["label"] for step in steps}


def test_correlate_cuts_support_at_50(scoring):
    labels = {COPIED: "yes", INVENTED: "no"}
    rows = [{"summary": s, "document": d, "ok": labels[s]} for d in DOCUMENTS for s in labels]
    found = newssum.correlate(rows, "ok", "support,salience", scoring=scoring)
    assert found.thresholds == {"support": 50, "salience": None}
    assert found.get("support", "balanced_accuracy").value == 1
