"""Which standfirsts and articles the default preset drops for what they are."""

import pytest

from tests.commands import dropped
from tests.dacsa.test_build import ARTICLE, build, corpus, pair

CUT = "summary_cut_off"


@pytest.mark.parametrize(
    ("summary", "reason"),
    [
        (
            "Sigue en directo el pleno de esta tarde con todos los detalles de la votación",
            "summary_is_invitation",
        ),
        (
            "¡Suscríbete a nuestro boletín y tendrás cada mañana las noticias de tu barrio!",
            "summary_is_invitation",
        ),
        (
            "Nota del editor: una versión anterior daba mal el nombre de la alcaldesa del pueblo",
            "summary_is_note",
        ),
        (
            "Este artículo se publicó antes en el número de marzo de nuestra revista en papel",
            "summary_is_note",
        ),
        (
            "Lee también: Las diez playas que no hay que perderse en el norte este verano",
            "summary_is_links",
        ),
        ("Toda la crónica | Las fotos del día | Los vídeos | La clasificación", "summary_is_links"),
        ("Sigue la huelga de los estibadores tras una noche de reuniones sin acuerdo", None),
        (
            "Esta entrevista le costó el puesto al consejero, que dimitió el lunes por la tarde",
            None,
        ),
        (
            "Dimite el consejero de Sanidad | La oposición pide que se adelanten las elecciones",
            None,
        ),
        (
            "El mercado reabre con puestos de todo tipo para el barrio: quesos, flores, libros…",
            None,
        ),
        (
            "Les prometieron el puente hace veinte años, y los vecinos siguen esperando...",
            None,
        ),
        ("El ayuntamiento prometió el puente hace veinte años a los vecinos de la...", CUT),
        ("El alcalde dijo a los vecinos del barrio: «No habrá ningún puente nuevo…", CUT),
        (
            "El ayuntamiento prometió el puente hace veinte años, "
            "y ayer los vecinos de la ribera cortaron varias…",
            CUT,
        ),
        ("Según se supo ayer, " + " ".join(ARTICLE.split()[30:39]) + "…", CUT),
    ],
)
def test_standfirst(summary, reason):
    rows = [*corpus(a=6), pair(0) | {"summary": summary}]
    assert dropped(build(rows)) == ({reason: 1} if reason else {})


def test_teaser_goes_and_a_whole_article_with_an_appeal_stays():
    teaser = " ".join(ARTICLE.split()[:105]) + "… Subscribe to continue reading."
    assert dropped(build([*corpus(a=6), pair(0) | {"article": teaser}])) == {"paywall": 1}
    assert not dropped(build([pair(0) | {"article": teaser}, *corpus(a=6)], "p", preset="paper"))
    whole = ARTICLE + " Hazte socio y apoya nuestro periodismo."
    assert not dropped(build([*corpus(a=6), pair(0) | {"article": whole}], "whole"))
