"""Search, queue places, and what the lists offer."""

import psycopg
import pytest
from lxml import html

from jobs.models import Run
from mtcore.core.search import MAX_QUERY_LENGTH, caseless_pattern
from tests.jobs.test_dispatch import make_worker
from tests.support.texts import TEST, tsv

QUERIES = {
    "Übersetzung": "üBER",
    "Перевод": "ПЕРЕВОД",
    "ΟΔΟΣ": "οδος",
    "Straße": "STRASSE",
    "GRÜSSE": "grüße",
    "İstanbul": "istanbul",
    "ışık": "IŞIK",
    "Café": "CAFE\u0301",
    "翻译 (a+b) 5% [x]_\\": "译 (A+B) 5% [X]_\\",
}


def test_runs_rows_and_translations_are_found_in_any_case_of_any_script(pages, api, stored):
    test = stored.dataset(tsv((text, "Ja") for text in QUERIES))
    run = stored.scored(test, mine=["Ja"] * len(QUERIES))
    for name in QUERIES:
        Run.objects.create(name=name, spec=run.spec, pins=run.pins)
    for text, query in QUERIES.items():
        runs = pages.get("/", {"q": query}).context["page"]
        assert [run.name for run in runs] == [text]
        rows = pages.get(test.get_absolute_url(), {"q": query}).context["rows"]
        assert [segment.source for _, segment, *_ in rows] == [text]
        rows = api.get(f"/api/v1/runs/{run.pk}/translations/", {"q": query}).json()["results"]
        assert [row["segment"]["source"] for row in rows] == [text]
    assert not pages.get("/", {"q": ".*"}).context["page"]


def test_postgresql_finds_the_same_names_even_in_the_c_locale(postgres):
    statement = 'SELECT name FROM unnest(%s::text[]) name WHERE name COLLATE "C" ~ %s'
    with psycopg.connect(postgres.new_database()) as connection:

        def search(query):
            return connection.execute(statement, [[*QUERIES], caseless_pattern(query)]).fetchall()

        for text, query in QUERIES.items():
            assert search(query) == [(text,)]
        assert search("ßi" * (MAX_QUERY_LENGTH // 2)) == []


def test_lists_of_runs_show_queue_places(pages, api, stored):
    make_worker()
    spec = stored.spec()
    api.post("/api/v1/runs/", {"spec": spec, "queue": "gpu"})
    sweep = api.post("/api/v1/sweeps/", {"spec": spec, "grid": {"beta": [0.1, 0.2]}}).json()
    api.post("/api/v1/runs/", {"spec": spec, "priority": 5})

    def places(path):
        return html.fromstring(pages.get(path).text).xpath("//td[span]/div[@class='hint']/text()")

    assert places("/") == [
        *(f"Number {number} in the queue" for number in (1, 3, 2)),
        "No worker can take it",
    ]
    assert places(f"/sweeps/{sweep['id']}/") == ["Number 2 in the queue", "Number 3 in the queue"]


def test_a_user_with_only_datasets_is_offered_scoring(pages, stored):
    assert "?method=score" not in pages.get("/").text
    for _ in range(2):
        stored.dataset(checked=False)
    for path in ("/", "/datasets/"):
        assert '?method=score">Score outside translations' in pages.get(path).text


GERMAN = "Wir haben gestern einen sehr langen Brief von unserer Großmutter bekommen."
ENGLISH = "Yesterday we received a very long letter from our grandmother."


@pytest.mark.parametrize(("line", "is_offered"), [(GERMAN, False), (ENGLISH, True)])
def test_only_text_in_the_source_language_is_offered_cleaning(pages, stored, line, is_offered):
    dataset = stored.dataset("\n".join([line, line, "Ok"]), "out.txt")
    page = pages.get(dataset.get_absolute_url()).text
    assert ("Make a cleaned copy" in page) == ("Train on this" in page) == is_offered
    assert ("?method=score" in page) != is_offered


def test_a_scored_system_is_not_offered_cleaning_but_its_test_set_is(pages, stored):
    test = stored.dataset(tsv([TEST[0], TEST[0]]))
    system = stored.scored(test, mine=["Ja", "Ja"]).spec["systems"]["mine"]
    assert "Make a cleaned copy" not in pages.get(f"/datasets/{system}/").text
    assert "Make a cleaned copy" in pages.get(test.get_absolute_url()).text
