"""Nothing is deleted by a single click."""

import re

from lxml import html

from jobs.models import SeverityMap
from jobs.services import runs


def test_every_button_that_deletes_is_inside_a_question_that_names_the_thing(pages, stored):
    run = stored.run("My run")
    runs.cancel(run)
    weights = {"correct": 1, "minor": 0, "major": -1, "critical": -2}
    SeverityMap.objects.create(owner=stored.user, name="strict", **weights)
    questions = {
        run.get_absolute_url(): "Delete “My run”?",
        f"/datasets/{run.spec['train']}/": "Delete “pairs.tsv”?",
        "/severity-maps/": "Delete “strict”?",
    }
    for path, question in questions.items():
        forms = html.fromstring(pages.get(path).text).forms
        [form] = [form for form in forms if re.search("/(delete|revoke)/", form.action or "")]
        [button] = form.xpath(".//button[not(@type='button')]")
        [popover] = button.xpath("ancestor::*[@popover]")
        assert question in popover.text_content()
        assert form.xpath("button/@popovertarget") == [popover.get("id")]
