from django.db import migrations


class Migration(migrations.Migration):
    """Only the Python class is renamed. Its table keeps its name."""

    dependencies = [
        ("jobs", "0004_spec_versions_and_gpu_faults"),
    ]

    operations = [
        migrations.AlterModelTable(name="item", table="jobs_item"),
        migrations.RenameModel(old_name="Item", new_name="EvaluationItem"),
    ]
