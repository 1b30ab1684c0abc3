"""The API endpoint that lists workers."""

from django.db.models import QuerySet
from rest_framework import mixins, serializers, viewsets

from jobs.models import Worker
from jobs.models.base import Status
from jobs.worker.devices import Device
from webapp.api.schema import TypedJSONField


class WorkerSerializer(serializers.ModelSerializer[Worker]):
    memory = TypedJSONField(Device)
    gpus = TypedJSONField(list[Device])
    run = serializers.SerializerMethodField(help_text="The run that the worker is executing.")

    class Meta:
        model = Worker
        exclude = ["stopped"]

    def get_run(self, worker: Worker) -> int | None:
        return worker.runs.filter(status=Status.RUNNING).values_list("pk", flat=True).first()


class WorkerViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[Worker]):
    """The workers that are alive. Memory is in bytes."""

    serializer_class = WorkerSerializer

    def get_queryset(self) -> QuerySet[Worker]:
        return Worker.objects.alive()
