from typing import Any

from django.conf import settings
from django.db import migrations, models


def unblind_finished_raters(apps: Any, schema_editor: Any) -> None:
    """Version 1 showed the result to each rater after their last rating."""
    for evaluation in apps.get_model("jobs", "Evaluation").objects.all():
        raters = evaluation.items.filter(judgements__rater__isnull=False).order_by()
        counts = raters.values_list("judgements__rater").annotate(count=models.Count("pk"))
        evaluation.unblinded.set(pk for pk, _ in counts.filter(count=evaluation.items.count()))


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0009_token_name"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="evaluation",
            name="unblinded",
            field=models.ManyToManyField(
                editable=False, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.RunPython(unblind_finished_raters, migrations.RunPython.noop),
    ]
