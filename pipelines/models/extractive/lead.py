"""The opening sentences, with an equal share for each document."""

from pipelines.models.extractive.selection import Extractive, Selection, extractive
from pipelines.models.system import Setup


def load(setup: Setup) -> Extractive:
    return extractive(__name__, _select, setup)


def _select(selection: Selection) -> None:
    story = selection.story
    # A lead has no holes: a document ends at its first sentence that does not fit.
    taken = [0] * len(story.sizes)
    for number in story.in_turns():
        document = story.document[number]
        if selection.open[number] and story.position[number] == taken[document]:
            selection.add(number)
            taken[document] += 1
