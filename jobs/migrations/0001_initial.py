import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import jobs.models.severity_map


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DataTask",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("lease_until", models.DateTimeField(null=True)),
                ("workers_lost", models.PositiveIntegerField(default=0)),
                ("recipe", models.JSONField()),
                ("progress", models.FloatField(default=0)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Dataset",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                ("source_lang", models.CharField(max_length=35)),
                ("target_lang", models.CharField(max_length=35)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("importing", "Importing"),
                            ("ready", "Ready"),
                            ("failed", "Failed"),
                        ],
                        default="importing",
                        max_length=16,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("segments", models.PositiveBigIntegerField(default=0)),
                ("has_references", models.BooleanField(default=False)),
                ("skipped", models.JSONField(default=dict)),
                ("notes", models.JSONField(default=list)),
                ("checks", models.JSONField(null=True)),
                ("origin", models.CharField(blank=True, max_length=500)),
                ("split", models.UUIDField(db_index=True, null=True)),
                ("part", models.CharField(blank=True, max_length=8)),
                (
                    "owner",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="children",
                        to="jobs.dataset",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="datasets",
                        to="jobs.datatask",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("lease_until", models.DateTimeField(null=True)),
                ("workers_lost", models.PositiveIntegerField(default=0)),
                ("name", models.CharField(max_length=200)),
                ("spec", models.JSONField()),
                ("pins", models.JSONField()),
                ("cell", models.JSONField(default=dict)),
                ("cancel_requested", models.BooleanField(default=False)),
                ("started", models.DateTimeField(null=True)),
                ("finished", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("progress", models.JSONField(null=True)),
                ("results", models.JSONField(default=list)),
                ("summary", models.JSONField(null=True)),
                ("checkpoint", models.CharField(blank=True, max_length=100)),
                ("checkpoint_seq", models.PositiveBigIntegerField(default=0)),
                ("last_seq", models.PositiveBigIntegerField(default=0)),
                ("datasets", models.ManyToManyField(related_name="runs", to="jobs.dataset")),
                (
                    "owner",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Export",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("lease_until", models.DateTimeField(null=True)),
                ("workers_lost", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="export",
                        to="jobs.run",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SeverityMap",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("name", models.SlugField(max_length=100, unique=True)),
                (
                    "correct",
                    models.FloatField(
                        validators=[
                            jobs.models.severity_map.not_nan,
                            django.core.validators.MinValueValidator(-1000000.0),
                            django.core.validators.MaxValueValidator(1000000.0),
                        ]
                    ),
                ),
                (
                    "minor",
                    models.FloatField(
                        validators=[
                            jobs.models.severity_map.not_nan,
                            django.core.validators.MinValueValidator(-1000000.0),
                            django.core.validators.MaxValueValidator(1000000.0),
                        ]
                    ),
                ),
                (
                    "major",
                    models.FloatField(
                        validators=[
                            jobs.models.severity_map.not_nan,
                            django.core.validators.MinValueValidator(-1000000.0),
                            django.core.validators.MaxValueValidator(1000000.0),
                        ]
                    ),
                ),
                (
                    "critical",
                    models.FloatField(
                        validators=[
                            jobs.models.severity_map.not_nan,
                            django.core.validators.MinValueValidator(-1000000.0),
                            django.core.validators.MaxValueValidator(1000000.0),
                        ]
                    ),
                ),
                ("built_in", models.BooleanField(default=False, editable=False)),
                (
                    "owner",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Sweep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                ("spec", models.JSONField()),
                ("axes", models.JSONField()),
                (
                    "owner",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.AddField(
            model_name="run",
            name="sweep",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="runs",
                to="jobs.sweep",
            ),
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.PositiveBigIntegerField()),
                ("type", models.CharField(max_length=16)),
                ("step", models.PositiveBigIntegerField(null=True)),
                ("data", models.JSONField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="jobs.run",
                    ),
                ),
            ],
            options={
                "ordering": ["seq"],
                "indexes": [
                    models.Index(
                        fields=["run", "type", "seq"], name="jobs_event_run_id_f840db_idx"
                    ),
                    models.Index(
                        fields=["run", "type", "step"], name="jobs_event_run_id_0e5e50_idx"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("run", "seq"), name="event_seq")],
            },
        ),
        migrations.CreateModel(
            name="Translation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("test", models.PositiveSmallIntegerField()),
                ("number", models.PositiveIntegerField()),
                ("gain", models.FloatField(null=True)),
                ("base_worst", models.CharField(max_length=8)),
                ("tuned_worst", models.CharField(max_length=8)),
                ("offset", models.PositiveBigIntegerField()),
                ("text", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="translations",
                        to="jobs.run",
                    ),
                ),
            ],
            options={
                "ordering": ["test", "number"],
                "indexes": [
                    models.Index(
                        fields=["run", "test", "number", "base_worst", "tuned_worst"],
                        name="jobs_transl_run_id_4f866b_idx",
                    ),
                    models.Index(
                        fields=["run", "test", "gain", "number", "base_worst", "tuned_worst"],
                        name="jobs_transl_run_id_1eb49d_idx",
                    ),
                ],
            },
        ),
    ]
