"""Invented furniture planted on real articles, and how much of it cleaning leaves."""

import random
import re
from collections import Counter
from datetime import date

from babel.dates import format_date

from pipelines.text.furniture import clean, learn
from pipelines.text.repair import repair
from pipelines.text.sentences import sentences
from pipelines.text.words import words
from tests.text.corpora import json_lines, pairs

FIRST = [
    "Ana",
    "Joan",
    "Marta",
    "Peter",
    "Núria",
    "Omar",
    "Li",
    "Helen",
    "Xavier",
    "Íñigo",
    "Grace",
    "Tom",
    "Irene",
    "Pau",
]
LAST = [
    "Vidal",
    "Okafor",
    "de la Torre",
    "McNeil",
    "Puig",
    "Ferrer Soto",
    "Novak",
    "O'Hara",
    "Ruiz",
    "Smith-Lee",
    "Roca",
]
PLACES = [
    "Girona",
    "Leeds",
    "San Telmo",
    "Vic",
    "New Haven",
    "Oslo",
    "La Paz",
    "Reus",
    "Cork",
    "Lima",
    "Nairobi",
    "Tarragona",
]

# An opening, an inserted line and a closing for each outlet.
TUNED = {
    "ca": [
        (
            "{PLACE}Actualitzat:{digits} {time}h",
            "Llegiu també: {headline}",
            "Fes-te'n soci per només {n} euros l'any. El teu suport ens fa lliures.",
        ),
        ("Per {name}", "Foto: {name} / Agència Nord", "Escriviu a {name} a {mail}"),
        (
            "{place}, {date} (AGN).-",
            "Et pot interessar {headline}",
            "© {year} Diari del Nord. Tots els drets reservats.",
        ),
        (
            "Publicat el {long} a les {time}",
            "PUBLICITAT",
            "{name} és periodista i escriu des de {place} per al nostre diari.",
        ),
    ],
    "en": [
        (
            "By {name} | {date} {time}",
            "READ MORE: {headline}",
            "Reporting by {name} in {place}; editing by {name}",
        ),
        (
            "{PLACE} (Wire) -",
            "Sign up for our morning briefing and never miss a story.",
            "{name} contributed to this report.",
        ),
        (
            "Last updated {n} minutes ago",
            "[Related: {headline}]",
            "Follow {name} on Twitter at {handle}. Comments ({n})",
        ),
        (
            "{name}, Staff Writer",
            "(Photo by {name}/Northern Images)",
            "This article was first published on {date}.",
        ),
        (
            "Posted {digits} at {time} by {name}",
            "Enjoying this story? Become a member for {n} dollars a year.",
            "More from {place}: {headline}",
        ),
        ("{n} min read", "Story continues below advertisement", "Share this with your friends"),
    ],
    "es": [
        (
            "{name} / {place}",
            "Recibe cada mañana nuestro boletín en tu correo.",
            "Con información de {name} desde {place}",
        ),
        (
            "Redacción | {long}",
            "Imagen de archivo cedida por {name}",
            "Lee además: {headline}",
        ),
    ],
}
SET_ASIDE = {
    "ca": [
        (
            "{name} · {place} · {digits}",
            "Més informació | {headline}",
            "Rep cada matí el butlletí amb les {n} notícies del dia!",
        ),
        (
            "Redacció {place} {long}",
            "Imatge cedida per {name}",
            "Aquest text s'ha modificat el {date} a les {time}.",
        ),
        (
            "Temps de lectura: {n} min",
            "ARTICLE RELACIONAT: {headline}",
            "Amb informació de {name} des de {place}. Segueix-nos a {handle}",
        ),
    ],
    "en": [
        (
            "Posted {long}, {time} GMT",
            "See also >> {headline}",
            "Got a tip? Email {name} at {mail}.",
        ),
        (
            "Written by {name} in {place}",
            "Story continues below advertisement",
            "Copyright {year} Harbour Press. Join {n} readers who back our work today.",
        ),
        ("{place}, {date} —", "Don't miss: {headline}", "Source: {place} Bureau / {name}"),
    ],
    "es": [
        (
            "{name} / {place} {digits} - {time} CET",
            "Lee además: {headline}",
            "Hazte socio desde {n} euros al mes. Necesitamos tu apoyo para seguir.",
        ),
        (
            "{PLACE}, {date} (Prensa Sur) -",
            "Fotografía de {name}.",
            "Edición de {name}; traducción de {name}",
        ),
    ],
}


def real_articles(language):
    if language == "en":
        rows = json_lines("multinews/examples.jsonl")
        texts = [max(row["documents"], key=len) for row in rows]
    elif language == "es":
        rows = json_lines("pairs/es-2016.jsonl")
        texts = [row["article"] for row in rows if "eldiario.es" in row["url"]]
    else:
        # Without the outlet's real appeal and dateline, which are not the articles' own words.
        texts = [a.partition("Aquest diari existeix")[0] for a, _ in pairs(language)]
        texts = [text for text in texts if "(ACN)" not in text[:60]]
    return [repair(text).strip() for text in texts if len(text) > 800]


def filled(template, language, articles, rng):
    day = date.fromordinal(rng.randrange(735000, 739000))
    fields = {
        "name": lambda: f"{rng.choice(FIRST)} {rng.choice(LAST)}",
        "place": lambda: rng.choice(PLACES),
        "PLACE": lambda: rng.choice(PLACES).upper(),
        "digits": lambda: f"{day:%d/%m/%Y}",
        "date": lambda: format_date(day, "long", language),
        "long": lambda: format_date(day, "full", language),
        "year": lambda: str(day.year),
        "time": lambda: f"{rng.randrange(24)}:{rng.randrange(60):02}",
        "n": lambda: str(rng.randrange(2, 200)),
        "mail": lambda: f"{rng.choice(['jo', 'mvidal', 'p.roca', 'desk'])}@example.org",
        "handle": lambda: "@" + rng.choice(["northdesk", "mvidal", "tom_r", "ana88"]),
        "headline": lambda: " ".join(
            re.findall(r"[\w’']+", rng.choice(articles))[: rng.randint(6, 12)]
        ),
    }
    return re.sub(r"\{(\w+)\}", lambda field: fields[field[1]](), template)


def plant(article, pieces, joint, language, rng):
    """`pieces` are an opening, a line and a closing, any of which may be empty."""
    opening, line, closing = pieces
    middle = rng.choice(sentences(article, language)[1:] or [article])
    at = article.rindex(middle)
    parts = [opening, article[:at].strip(), line, article[at:], closing]
    return joint.join(filter(None, parts))


def score(templates, language, articles, joint, share, seed):
    """For one outlet of 50 articles: words planted and left, and own words in all and lost."""
    rng = random.Random(seed)
    own = rng.sample(articles, 50)
    pieces = [
        [filled(t, language, articles, rng) if rng.random() < share else "" for t in templates]
        for _ in own
    ]
    texts = [plant(a, p, joint, language, rng) for a, p in zip(own, pieces, strict=True)]
    furniture = learn(texts)
    counts = Counter()
    for article, planted, text in zip(own, pieces, texts, strict=True):
        wanted, found = Counter(words(article)), Counter(words(clean(text, furniture).text))
        counts["planted"] += len(words(" ".join(planted)))
        counts["left"] += (found - wanted).total()
        counts["own"] += wanted.total()
        counts["lost"] += (wanted - found).total()
    return counts
