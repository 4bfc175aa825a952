"""Invented and real stories on which selection is tested, and how it is measured."""

import json

from pipelines.benchmark import score
from pipelines.example import Example
from pipelines.models.registry import load_system
from pipelines.models.system import Budget, Setup
from tests.real import real

FILES = {"multinews": "multinews/examples.jsonl", "wikinewssum": "wikinewssum/stories.jsonl"}
FLOOD = [
    [
        "The river flooded the old town of Arlen on Monday after a week of rain.",
        "Rescue crews moved four hundred people from the flooded town beside the river.",
        "A bakery nearby is famous for selling plum cakes every single autumn.",
        "Readers can subscribe to our weekly newsletter for only two coins.",
    ],
    [
        "Heavy rain made the river burst its banks, and it flooded the old town of Arlen.",
        "Photographs were kindly supplied by several members of a camera club.",
        "The mayor asked the government for money to rebuild the broken bridge.",
    ],
]
REFERENCE = "Rescue crews moved four hundred people. The mayor asked the government for money."


def floods():
    """Training stories whose summaries tell of the river."""
    texts = [*map(" ".join, FLOOD), "The river flooded the old town of Arlen after heavy rain."]
    towns = ["Bexley", "Corby", "Dunmore", "Elgin", "Frome", "Goole"]
    stories = [[text.replace("Arlen", town) for text in texts] for town in towns]
    return [Example(str(n), "en", tuple(story[:2]), story[2]) for n, story in enumerate(stories)]


def real_stories(name):
    """Those with a summary and the text of a source, which some Wikinews stories lack."""
    examples = []
    with real(FILES[name]).open(encoding="utf-8") as file:
        for number, row in enumerate(map(json.loads, file)):
            texts = row.get("documents") or [source["text"] for source in row["sources"]]
            documents = tuple(text for text in texts if text and text.strip())
            summary = row.get("summary") or row["news"]
            if documents and summary.strip():
                examples.append(Example(str(number), row["language"], documents, summary))
    return examples


def fitted_folds(examples, sentences, folds=5):
    """For each fold, its slice of the examples and a ranker fitted on all the others."""
    for fold in range(folds):
        others = [example for n, example in enumerate(examples) if n % folds != fold]
        setup = Setup(Budget(sentences), others.copy, jobs=1)
        yield slice(fold, None, folds), load_system("ranker", setup)


def rouge2(predictions, examples):
    """Each example's F and recall."""
    scores = score(predictions, [example.summary for example in examples]).per_example
    return scores["rouge2"], scores["rouge2_recall"]
