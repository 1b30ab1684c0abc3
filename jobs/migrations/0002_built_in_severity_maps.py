from typing import Any

from django.db import migrations

from mtcore.core.segments import SEVERITY_MAPS


def add_maps(apps: Any, schema_editor: Any) -> None:
    for name, weights in SEVERITY_MAPS.items():
        apps.get_model("jobs", "SeverityMap").objects.create(
            name=name, built_in=True, **weights.model_dump()
        )


class Migration(migrations.Migration):
    dependencies = [("jobs", "0001_initial")]
    operations = [migrations.RunPython(add_maps, migrations.RunPython.noop)]
