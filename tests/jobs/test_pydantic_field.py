"""Typed values in JSON columns."""

import math

from jobs.models import Run
from mtcore.reporting.results import Result, Summary


def test_results_are_typed_in_python_and_plain_json_in_the_database(stored):
    run = stored.run()
    result = Result(
        test=1,
        source_lang="en",
        target_lang="de",
        system="base",
        metric="chrf",
        score=math.nan,
        signature="nc:6|decode:beam5|engine:torch",
        higher_is_better=True,
        trained_on=False,
        segments=1,
    )
    assert run.summary is None
    Run.objects.update(results=[result], summary=Summary(verdict="a \0 b", tests=[]))
    run.refresh_from_db()
    [loaded] = run.results
    assert math.isnan(loaded.score)
    assert (loaded.metric_signature, loaded.engine) == ("nc:6", "torch")
    assert run.summary.verdict == "a \ufffd b"
    stored_json = Run.objects.values_list("results__0", flat=True).get()
    assert stored_json == result.model_dump() | {"score": None}
