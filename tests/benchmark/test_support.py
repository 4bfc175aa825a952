import pickle
import random

import numpy as np
import pytest

from pipelines.benchmark import score
from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.metrics.chosen import load_metrics
from pipelines.metrics.metric import Scoring
from pipelines.metrics.support_evidence import numbers
from tests.invented import prose
from tests.models.tiny import tiny_classifier

pytest.importorskip("torch")
BRIDGE = (
    "The city closed its oldest bridge on Monday after engineers found cracks in two pillars. "
    "The weather was mild. About 14,000 cars cross the bridge every day."
)
REPAIRS = "Shops stayed open. Mayor Elena Rovira said that the repairs will take five months."
RUSSIAN = "Каждый день по самому старому мосту города проезжают около 14 000 машин."


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {
        answer: tiny_classifier(tmp_path_factory.mktemp("nli"), answer=answer)
        for answer in (None, "ENTAILMENT", "contradiction")
    }


def metric(model):
    scoring = Scoring(support_model=model, embedding_model=model, device="cpu")
    return load_metrics("support", scoring)[0]


def examined(model, summaries, *documents):
    example = Example("story", "en", documents)
    table, findings = metric(model).examine(summaries, [example] * len(summaries))
    return table[:, 0], findings


def test_evidence_is_joined_from_several_sources(models):
    summary = "- The weather was mild.\n- Rovira expects repairs of the cracks in two pillars."
    _, [(copied, joined)] = examined(models[None], [summary], BRIDGE, REPAIRS)
    assert summary[copied.start : copied.end] == "The weather was mild."
    assert copied.score == 100
    found = {(BRIDGE, REPAIRS)[number][start:end] for number, start, end in joined.evidence}
    assert found == {BRIDGE.partition(" The weather")[0], REPAIRS.partition("open. ")[2]}


def test_the_entailment_label_is_read_from_the_config(models):
    summary = ["The city closed its oldest bridge on Monday."]
    assert examined(models["ENTAILMENT"], summary, BRIDGE)[0] > 50
    assert examined(models["contradiction"], summary, BRIDGE)[0] < 50


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("About 14,000 cars cross the bridge.", "About 41,000 cars cross the bridge."),
        ("Mayor Elena Rovira said that.", "Mayor Marta Quiroga said that."),
        ("The repairs will take five months.", "The repairs will not take five months."),
        ("The city closed its oldest bridge on Monday.", "The city closed its bridge every day."),
    ],
)
def test_changes_and_splices_cost_even_where_the_model_misses_them(models, right, wrong):
    scores, _ = examined(models["ENTAILMENT"], [right, wrong], BRIDGE, REPAIRS)
    assert scores[0] > scores[1]


def test_a_source_in_another_script_can_back_a_sentence(models):
    summaries = [f"Every day, {count} cars drive over the bridge." for count in ("14,000", "900")]
    scores, findings = examined(models["ENTAILMENT"], summaries, RUSSIAN)
    assert scores[0] > max(50, scores[1])
    assert findings[0][0].evidence


def test_numbers_are_the_same_however_they_are_written():
    assert numbers("14,000 or 14.000 or 14 000 or ١٤٠٠٠ or 14000人") == {"14000"}
    assert numbers("2.5") == numbers("2,5") != numbers("25")


def test_a_summary_with_no_word_scores_0(models):
    scores, findings = examined(models[None], ["", " \n", "..."], BRIDGE)
    assert (scores.tolist(), findings) == ([0, 0, 0], [[], [], []])


def test_a_document_with_no_word_backs_nothing(models):
    scores, [[finding]] = examined(models[None], ["The bridge is closed."], "* * *")
    assert (scores[0], finding.score, finding.evidence) == (0, 0, ())


def test_200_sentences_are_each_judged_against_a_million_characters(models):
    document = "The weather was mild in the north and in the south of the land. " * 16_000 + REPAIRS
    summary = " ".join(f"The repairs will take {n} months." for n in range(200))
    scores, [findings] = examined(models[None], [summary], document)
    assert 0 < scores[0] < 100
    assert len(findings) == 200
    assert {finding.evidence[0][2] for finding in findings} == {len(document)}


def test_a_text_with_no_full_stop_is_read_whole(models):
    document = "and so on " * 3000 + "until Rovira resigned"
    _, [[finding]] = examined(models[None], ["Rovira resigned."], document)
    assert finding.evidence[0][2] == len(document)


def test_scores_do_not_depend_on_the_batch_or_the_process(models):
    chance, chosen = random.Random(0), metric(models[None])
    examples = [Example(str(n), "en", (prose(n, 6, "en"), prose(n, 3, "es"))) for n in range(8)]
    summaries = [" ".join(chance.choices(e.documents[0].split(), k=25)) for e in examples]
    together, copy = chosen.rows(summaries, examples), pickle.loads(pickle.dumps(chosen))
    alone = [copy.rows([text], [e])[0] for text, e in zip(summaries, examples, strict=True)]
    np.testing.assert_allclose(together, alone, atol=0.01 if _in_fp32(chosen) else 5)
    assert ((together >= 0) & (together <= 100)).all()


def _in_fp32(chosen):
    return chosen.metric.entailment.load()[1].dtype.itemsize == 4


def test_the_signature_names_the_model(models):
    scoring = Scoring(support_model=models[None])
    scored = score([REPAIRS], documents=[REPAIRS], metrics="support", scoring=scoring)
    assert scored.per_example["support"] == [100]
    assert f"support.nli:{models[None]}" in scored.signature


def test_a_missing_model_is_a_clear_error(tmp_path):
    with pytest.raises(NewssumError, match=r"Cannot load the model .* no such folder"):
        examined(str(tmp_path / "absent"), [BRIDGE], BRIDGE)


def test_a_model_with_other_labels_is_refused(tmp_path):
    with pytest.raises(NewssumError, match=r"has the labels sad, glad.*--support-model"):
        examined(tiny_classifier(tmp_path, ("sad", "glad")), [BRIDGE], BRIDGE)
