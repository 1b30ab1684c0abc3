from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.models import Evaluation
from jobs.models.base import MAX_ID
from jobs.services import human_evaluations
from webapp.api.common import OwnedSerializer, checked, valid_form
from webapp.api.schema import TypedJSONField, form_schema
from webapp.forms.evaluations import EvaluationForm


class EvaluationSerializer(OwnedSerializer[Evaluation]):
    systems = TypedJSONField(list[str])

    class Meta:
        model = Evaluation
        exclude = ["secret"]


class FindingsSerializer(serializers.Serializer[Any]):
    findings = TypedJSONField(
        human_evaluations.Findings | None, help_text="Null while you are part-way through rating."
    )


class ItemSerializer(serializers.Serializer[Any]):
    item = serializers.IntegerField(allow_null=True, help_text="Null when you have judged all.")
    source = serializers.CharField(required=False)  # type: ignore[assignment]
    translations = serializers.ListField(child=serializers.CharField(), required=False)


class JudgementSerializer(serializers.Serializer[Any]):
    item = serializers.IntegerField(min_value=0, max_value=MAX_ID)
    scores = serializers.ListField(
        child=serializers.IntegerField(min_value=0, max_value=100),
        help_text="One for each translation, as they were given. In A/B, the higher wins.",
    )


class EvaluationViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Evaluation]):
    """Blind human evaluations."""

    queryset = Evaluation.objects.select_related("owner")
    serializer_class = EvaluationSerializer

    @extend_schema(
        request={"application/json": form_schema(EvaluationForm)},
        responses={201: EvaluationSerializer},
    )
    def create(self, request: Request) -> Response:
        made = valid_form(EvaluationForm, request).save(request.user)
        return Response(self.get_serializer(made).data, 201)

    @extend_schema(responses=FindingsSerializer)
    @action(["GET"], detail=True)
    def findings(self, request: Request, pk: str) -> Response:
        found = human_evaluations.findings(self.get_object(), request.user)
        return Response({"findings": found and found.model_dump()})

    @extend_schema(request=JudgementSerializer, responses=ItemSerializer)
    @action(["GET", "POST"], detail=True, permission_classes=[IsAuthenticated])
    def rate(self, request: Request, pk: str) -> Response:
        """Your next segment. A POST first stores your judgement of one."""
        evaluation = self.get_object()
        if request.method == "POST":
            given = checked(JudgementSerializer, request.data)
            judged = get_object_or_404(evaluation.items, pk=given["item"])
            human_evaluations.judge(judged, request.user, given["scores"])
        if not (item := human_evaluations.next_item(evaluation, request.user)):
            return Response({"item": None})
        texts = human_evaluations.shown(item, request.user)
        return Response({"item": item.pk, "source": item.source, "translations": texts})
