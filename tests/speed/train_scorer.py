"""Fits the scorer of blocks on the labelled pages: `python -m tests.speed.train_scorer`.

It leaves out the sites that are set aside, prints figures from five-fold cross-validation over the
other sites, and writes the weights. The same pages give the same weights.
"""

from unittest.mock import patch

import numpy as np

from pipelines.web.extract import extract_article, scorer
from pipelines.web.extract.body import find_body, first_story
from pipelines.web.extract.document import parse
from pipelines.web.extract.headline import find_headline
from pipelines.web.extract.layout import read_blocks
from pipelines.web.extract.metadata import read_metadata
from pipelines.web.extract.scorer import DEPTH
from tests.real import REAL
from tests.speed.extract import SETS, grams, is_unseen, labelled, show, site_number

BINS = 16


def snippet_labels(page, blocks, drafted):
    """Snippets label a few blocks. The others follow the draft, with little weight."""
    labels, weights = drafted.copy(), np.full(len(blocks), 0.02)
    for label, kind in enumerate(("without", "with")):
        for snippet in page[kind]:
            hits = [n for n, block in enumerate(blocks) if " ".join(snippet.split()) in block.text]
            if label and len(hits) > 1:
                hits = [n for n in hits if drafted[n]][:1]
            labels[hits], weights[hits] = label, 2 / max(1, len(hits))
    # Blocks that are set like a wanted paragraph, and beside it, are wanted too.
    wanted = {
        (block.box.parent, block.box.tag, block.box.names)
        for block, label, weight in zip(blocks, labels, weights, strict=True)
        if label and weight > 1 and block.is_prose
    }
    for n, block in enumerate(blocks):
        if weights[n] == 0.02 and (block.box.parent, block.box.tag, block.box.names) in wanted:
            labels[n], weights[n] = block.is_prose or labels[n], 0.1
    return labels, weights


def text_labels(page, blocks, drafted):
    lines = page.get("paragraphs") or page["text"].split("\n")
    gold = grams(" ".join(lines), 4) + sum(
        (grams(x, 4) for x in lines if len(x) < 60), grams("", 4)
    )
    either = grams(" ".join([page.get("summary") or "", *page.get("optional", [])]), 4)
    in_draft = {block.text for block, kept in zip(blocks, drafted, strict=True) if kept}
    labels, weights = np.zeros((2, len(blocks)))
    for n, block in enumerate(blocks):
        own = grams(block.text, 4).keys()
        labels[n] = len(own & gold.keys()) > len(own) / 2
        copy = not drafted[n] and block.text in in_draft
        if own and not copy and len(own & either.keys()) <= len(own) / 2:
            weights[n] = min(1, 0.05 + block.size / 400)
    return labels, weights


def examples(page):
    """The page's rows of features, their labels and their weights."""
    tree = parse(page["body"], "")
    meta, blocks = read_metadata(tree, ""), read_blocks(tree.body)
    if not blocks:
        return None
    headline = find_headline(blocks, meta)
    blocks = first_story(blocks, headline)
    draft = find_body(blocks, headline, meta.descriptions)
    scored, rows = scorer.features(blocks, headline, draft, meta)
    label = snippet_labels if "with" in page else text_labels
    return rows, *label(page, scored, rows[:, 0])


def fit(pages, count=150, rate=0.12, damping=8):
    """Gradient boosting of the logistic loss, each tree on a random part of the columns."""
    rows, labels, weights = map(np.concatenate, zip(*pages, strict=True))
    random = np.random.default_rng(0)
    sample = rows[random.choice(len(rows), 20_000, p=weights / weights.sum())]
    cuts = np.quantile(sample, np.linspace(0.01, 0.97, BINS - 1), axis=0, method="lower").T.round(2)
    bins = np.array([np.searchsorted(*pair) for pair in zip(cuts, rows.T, strict=True)])
    odds, trees = np.zeros(len(rows)), []
    for _ in range(count):
        chance = 1 / (1 + np.exp(-odds))
        slope, curve = weights * (labels - chance), weights * chance * (1 - chance)
        # Most blocks are soon certain, and have nothing more to teach.
        live = np.flatnonzero(np.abs(slope) > 2e-4)
        pulls = slope[live], curve[live]
        leaf, columns, thresholds = np.zeros(len(rows), int), [], []
        for level in range(DEPTH):
            gains, offset = {}, leaf[live] * BINS
            for column in random.choice(len(bins), len(bins) // 4, replace=False):
                cells = offset + bins[column, live]
                left = np.array([np.bincount(cells, pull, BINS << level) for pull in pulls])
                left = left.reshape(2, -1, BINS).cumsum(axis=2)
                gain = sum(g**2 / (h + damping) for g, h in (left, left[..., -1:] - left))
                gain = gain.sum(axis=0)[:-1]
                gains[column, gain.argmax()] = gain.max()
            column, cut = max(gains, key=gains.get)
            leaf += (bins[column] > cut) << level
            columns.append(column)
            thresholds.append(cuts[column, cut])
        g, h = (np.bincount(leaf, pull, 1 << DEPTH) for pull in (slope, curve))
        values = np.round(100 * rate * g / (h + damping)) + 0
        odds += values[leaf] / 100
        trees.append([*columns, *thresholds, *values])
    return np.array(trees)


def main():
    pages = [p | {"set": name} for name in SETS for p in labelled(REAL / name) if not is_unseen(p)]
    known = [(site_number(page) % 5, found) for page in pages if (found := examples(page))]
    pairs = []
    for fold in range(5):
        trees = fit([found for other, found in known if other != fold])
        with patch.object(scorer, "_trees", lambda trees=trees: trees):
            held = [page for page in pages if site_number(page) % 5 == fold]
            pairs += [(page, extract_article(page["body"])) for page in held]
    for name, figures in SETS.items():
        show(name, figures([pair for pair in pairs if pair[0]["set"] == name]))
    np.savetxt(scorer.WEIGHTS, fit([found for _, found in known]), "%.8g")


if __name__ == "__main__":
    main()
