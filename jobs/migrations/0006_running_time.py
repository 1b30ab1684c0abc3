from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0005_rename_item"),
    ]

    operations = [
        migrations.AddField(
            model_name="run", name="running_since", field=models.DateTimeField(null=True)
        ),
        migrations.AddField(
            model_name="run", name="past_duration", field=models.DurationField(null=True)
        ),
    ]
