from pathlib import Path

import pytest

from dacsa.tables import Columns, read_tables
from pipelines.errors import NewssumError
from pipelines.stages.runner import open_runner
from pipelines.stages.shards import rows_of
from tests.commands import write_lines
from tests.real import real


def pairs(path, **columns):
    with open_runner("work", 1) as runner:
        return list(rows_of(read_tables(runner, [Path(path)], Columns(**columns))))


def column(name, values):
    rows = [{"article": "a", "summary": "s", name: value} for value in values]
    return [pair[name] for pair in pairs(write_lines("t.jsonl", rows))]


def test_real_spanish_pairs():
    rows = pairs(real("pairs/es-2016.jsonl"))
    assert len(rows) == 2314
    assert all(row["date"] and not row["problem"] and not row["id"] for row in rows)
    assert (rows[0]["source"], rows[0]["place"]) == ("eldiario.es", "es-2016.jsonl:1")
    first = pairs(real("pairs/es-elpais.json"))[0]
    assert (first["source"], first["date"]) == ("elpais.com", "2024-12-07")


def test_headerless_catalan_with_and_without_positions():
    rows = pairs(real("pairs/ca-vilaweb.tsv"))
    assert rows == pairs(real("pairs/ca-vilaweb.tsv"), article="3", summary="4", url="1")
    assert (len(rows), rows[0]["source"], rows[0]["date"]) == (425, "vilaweb.cat", "2021-06-24")


def test_a_headline_is_a_summary_only_when_asked():
    path = real("user-files/elmundoes.xlsx")
    with pytest.raises(NewssumError, match=r"Título, Cuerpo, Fecha.*--summary-column"):
        pairs(path)
    first = pairs(path, summary="titulo")[0]
    assert first["summary"].startswith("Investidura de Sánchez")
    assert (first["title"], first["date"]) == (None, "2023-11-15")
    Path("t.tsv").write_text(f"{'cos ' * 200}\t{'titular ' * 14}\n" * 5)
    with pytest.raises(NewssumError, match=r"no summary column\. It has no header"):
        pairs("t.tsv")


def test_no_body():
    with pytest.raises(NewssumError, match=r"titulo, date, figcaption.*--article-column"):
        pairs(real("user-files/pagina12.csv"))


def test_cells_are_cleaned_and_bad_rows_placed():
    Path("diari.csv").write_bytes('Cos;Resum\r\n" me\u0301s\r\nb ";\r\nsol\r\n'.encode())
    good, bad = pairs("diari.csv")
    assert (good["article"], good["summary"], good["source"]) == ("més\nb", "", "diari")
    assert (bad["problem"], bad["place"]) == ("short_row", "diari.csv:4")


@pytest.mark.parametrize(
    ("dates", "days"),
    [
        (["03/04/2021", "24/06/2021"], ["2021-04-03", "2021-06-24"]),
        (["3/4/21", "6/24/21 10:00"], ["2021-03-04", "2021-06-24"]),
        (["03/04/2021", "05/05/2021", "ahir"], [None, "2021-05-05", None]),
        (["03/04/2021", "24/06/2021", "06/24/2021"], [None, "2021-06-24", "2021-06-24"]),
        (["3 d'abril de 2021", "April 3, 2021", "2021-04-03T23:10:00-03:00"], ["2021-04-03"] * 3),
        (["03-Apr-21", 20210403, 1617451200000, 44289], ["2021-04-03"] * 4),
    ],
)
def test_dates(dates, days):
    assert column("date", dates) == days


def test_languages():
    declared = ["es-ES", "CA", "Català", "spa", "French", "", "unknown"]
    assert column("language", declared) == ["es", "ca", "ca", "es", "fr", None, None]
