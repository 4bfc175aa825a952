import sys
from functools import partial
from pathlib import Path

import pytest

from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.models.registry import check_name, check_selector, generates, load_system
from pipelines.models.system import Budget, Setup, System

EXAMPLES = [Example(name, "en", (f"Text {name}.",), f"Reference {name}.") for name in "abc"]
SETUP = Setup(Budget(1))
MODULE = """
def first(example):
    return example.documents[0]

class Mine:
    fingerprint = "v1"

    def summarize(self, examples):
        return [first(example) for example in examples]

mine = Mine()
"""


def run(spec):
    return list(load_system(spec, SETUP).summarize(EXAMPLES))


def system(summarize, **declared):
    return type("Mine", (), {"summarize": staticmethod(summarize), **declared})()


@pytest.fixture
def module(own_folder, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("my_systems.py").write_text(MODULE)
    yield
    sys.modules.pop("my_systems", None)


@pytest.mark.parametrize(("name", "cached"), [("first", False), ("Mine", True), ("mine", True)])
def test_a_function_class_or_object_by_name(module, name, cached):
    spec = f"py:my_systems:{name}"
    check_name(spec)
    assert not generates(spec)
    assert run(spec) == ["Text a.", "Text b.", "Text c."]
    assert bool(load_system(spec, SETUP).fingerprint) == cached


def test_the_fingerprint_follows_what_is_declared(module):
    before = load_system("py:my_systems:mine", SETUP).fingerprint
    sys.modules["my_systems"].mine.fingerprint = "v2"
    assert load_system("py:my_systems:mine", SETUP).fingerprint != before
    sys.modules["my_systems"].first.fingerprint = "v1"
    assert load_system("py:my_systems:first", SETUP).fingerprint is None


def test_a_subclass_needs_only_summarize():
    class Mine(System):
        def summarize(self, examples):
            return (example.id for example in examples)

    loaded = load_system(Mine(), SETUP)
    assert (loaded.fingerprint, loaded.reads_reference, loaded.about) == (None, False, {})
    assert run(Mine) == run(partial(lambda e, end: e.id + end, end="")) == ["a", "b", "c"]


def test_one_of_ours_can_be_given_loaded():
    assert run(load_system("lead", SETUP)) == run("lead")


def test_the_reference_is_shown_only_to_a_system_that_declares_it():
    def copy(examples):
        return [example.summary for example in [*examples[:2], examples[-1]]]

    assert run(lambda example: example.summary) == run(system(copy)) == ["", "", ""]
    assert run(system(copy, reads_reference=True)) == [example.summary for example in EXAMPLES]


def fails_on_b(example):
    return {"a": "A", "c": "C"}[example.id]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (fails_on_b, "fails_on_b failed on example b: KeyError"),
        (lambda example: [][0], "lambda failed on example a: IndexError"),
        (lambda example: next(iter(())), "lambda failed on example a"),
        (lambda example: None, "lambda gave NoneType for example a"),
        (system(lambda rows: map(fails_on_b, rows)), "Mine failed on example b: KeyError"),
        (system(lambda rows: list(map(fails_on_b, rows))), "Mine failed .* up to example b"),
        (system(lambda rows: ["A", "B"]), "Mine gave 2 summaries for 3 .* example c"),
        (system(lambda rows: ["A"] * 4), "Mine gave another summary after .* c"),
        (system(lambda rows: "ABC"), "Mine returned str"),
        (system(lambda rows: {row.id: "A" for row in rows}), "Mine returned dict"),
        (system(list, reads_reference="no"), "Mine has a str as its reads_reference"),
        (3, "int is no system"),
    ],
)
def test_faults_name_the_system_and_the_example(spec, message):
    with pytest.raises(NewssumError, match=message):
        run(spec)


def test_shifted_summaries_never_reach_the_cache(module):
    Path("my_systems.py").write_text(MODULE.replace("in examples]", "in examples[1:]]"))
    with pytest.raises(NewssumError, match="2 summaries for 3"):
        next(load_system("py:my_systems:mine", SETUP).summarize(EXAMPLES))


def test_a_selector_never_names_code(module):
    with pytest.raises(NewssumError, match="is no selector"):
        check_selector("py:my_systems:first")
    assert "my_systems" not in sys.modules
