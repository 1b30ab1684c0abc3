from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0006_running_time")]

    operations = [
        migrations.AddField(
            model_name="dataset", name="error_seen", field=models.DateTimeField(null=True)
        ),
    ]
