"""The URLs of the pages and the API."""

from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, URLResolver, include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView
from rest_framework.routers import SimpleRouter

from webapp.api.compare import CompareViewSet
from webapp.api.corrections import CorrectionViewSet
from webapp.api.datasets import DatasetViewSet
from webapp.api.evaluations import EvaluationViewSet
from webapp.api.runs import RunViewSet
from webapp.api.severity_maps import SeverityMapViewSet
from webapp.api.sweeps import SweepViewSet
from webapp.api.translations import TranslationViewSet
from webapp.api.workers import WorkerViewSet
from webapp.forms.sweeps import SweepForm
from webapp.views import (
    account,
    compare,
    corrections,
    datasets,
    evaluations,
    exports,
    health,
    heatmap,
    new_run,
    people,
    runs,
    severity_maps,
    sweeps,
    workers,
)
from webapp.views.submit_once import guard_pages

router = SimpleRouter()
router.register("datasets", DatasetViewSet, "api-dataset")
router.register("runs", RunViewSet, "api-run")
router.register("sweeps", SweepViewSet, "api-sweep")
router.register("compare", CompareViewSet, "api-compare")
router.register("severity-maps", SeverityMapViewSet, "api-severity-map")
router.register("corrections", CorrectionViewSet, "api-correction")
router.register("evaluations", EvaluationViewSet, "api-evaluation")
router.register("workers", WorkerViewSet, "api-worker")

api = [
    *router.urls,
    path("runs/<int:run_id>/translations/", TranslationViewSet.as_view({"get": "list"})),
    path(
        "runs/<int:run_id>/translations/<int:test>.csv",
        TranslationViewSet.as_view({"get": "spreadsheet"}),
        name="api-translations-csv",
    ),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", SpectacularSwaggerView.as_view(), name="api-docs"),
]

urlpatterns: list[URLPattern | URLResolver] = [
    path("", runs.index, name="runs"),
    path("runs/new/", new_run.new_run, name="new-run"),
    path("runs/<int:pk>/", runs.detail, name="run"),
    path("runs/<int:pk>/state/", runs.state, name="run-state"),
    path("runs/<int:pk>/samples/", runs.samples, name="run-samples"),
    path("runs/<int:pk>/log/", runs.log, name="run-log"),
    path("runs/<int:pk>/cancel/", runs.cancel, name="cancel-run"),
    path("runs/<int:pk>/resume/", runs.resume, name="resume-run"),
    path("runs/<int:pk>/delete/", runs.delete, name="delete-run"),
    path("runs/<int:pk>/heatmap/", heatmap.heatmap, name="heatmap"),
    path("runs/<int:pk>/checkpoints/", heatmap.checkpoints, name="checkpoints"),
    path("runs/<int:pk>/rankings/", heatmap.rankings, name="rankings"),
    path("runs/<int:pk>/ship/", exports.download, name="download"),
    path("runs/<int:pk>/try/", exports.try_model, name="try"),
    path("runs/<int:pk>/reschedule/", runs.reschedule, name="reschedule-run"),
    path(
        "runs/<int:pk>/correct/<int:test>/<int:number>/<int:system_index>/",
        corrections.correct,
        name="correct",
    ),
    path("corrections/", corrections.index, name="corrections"),
    path("corrections/datasets/", corrections.make_datasets, name="correction-datasets"),
    path("corrections/<int:pk>/delete/", corrections.delete, name="delete-correction"),
    path("evaluations/", evaluations.index, name="evaluations"),
    path("evaluations/new/", evaluations.new, name="new-evaluation"),
    path("evaluations/<int:pk>/", evaluations.detail, name="evaluation"),
    path("evaluations/<int:pk>/rate/", evaluations.rate, name="rate"),
    path("evaluations/<int:pk>/unblind/", evaluations.unblind, name="unblind"),
    path("evaluations/<int:pk>/delete/", evaluations.delete, name="delete-evaluation"),
    path("workers/", workers.index, name="workers"),
    path("health/", health.health),
    path("compare/", compare.compare, name="compare"),
    path("sweeps/", sweeps.index, name="sweeps"),
    path("sweeps/new/", new_run.new_run, {"form_class": SweepForm}, name="new-sweep"),
    path("sweeps/<int:pk>/", sweeps.detail, name="sweep"),
    path("sweeps/<int:pk>/cancel/", sweeps.cancel, name="cancel-sweep"),
    path("sweeps/<int:pk>/delete/", sweeps.delete, name="delete-sweep"),
    path("datasets/", datasets.index, name="datasets"),
    path("datasets/new/", datasets.upload, name="upload"),
    path("datasets/merge/", datasets.merge, name="merge-datasets"),
    path("datasets/<int:pk>/", datasets.detail, name="dataset"),
    path("datasets/<int:pk>/download/", datasets.download, name="download-dataset"),
    path("datasets/<int:pk>/progress/", datasets.progress, name="dataset-progress"),
    path("datasets/<int:pk>/skipped/", datasets.skipped, name="dataset-skipped"),
    path("datasets/<int:pk>/clean/", datasets.clean, name="clean-dataset"),
    path("datasets/<int:pk>/split/", datasets.split, name="split-dataset"),
    path("datasets/<int:pk>/delete/", datasets.delete, name="delete-dataset"),
    path("severity-maps/", severity_maps.index, name="severity-maps"),
    path("severity-maps/<int:pk>/delete/", severity_maps.delete, name="delete-severity-map"),
    path("account/", account.account, name="account"),
    path("account/tokens/", account.new_token, name="new-token"),
    path("account/tokens/<str:key>/revoke/", account.revoke_token, name="revoke-token"),
    path("account/people/", people.index, name="people"),
    path("account/people/<int:pk>/", people.change, name="change-person"),
    path("account/people/<int:pk>/link/", people.link, name="person-link"),
    path("sign-in/", account.SignIn.as_view(), name="login"),
    path("sign-in/<int:pk>/<str:token>/", account.sign_in_by_link),
    path("sign-out/", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
    path("api/v1/", include(api)),
]
guard_pages(urlpatterns)
