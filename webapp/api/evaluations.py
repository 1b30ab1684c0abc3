"""API endpoints for blind human evaluations."""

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
from webapp.accounts import signed_in_user
from webapp.api.common import OwnedSerializer, validate_data, validate_form
from webapp.api.schema import TypedJSONField, form_schema
from webapp.forms.evaluations import EvaluationForm


class EvaluationSerializer(OwnedSerializer[Evaluation]):
    systems = TypedJSONField(list[str], help_text="Empty while the findings are hidden from you.")

    class Meta:
        model = Evaluation
        exclude = ["secret", "unblinded"]

    def to_representation(self, instance: Evaluation) -> dict[str, Any]:
        fields = super().to_representation(instance)
        if not human_evaluations.may_see_result(instance, self.context["request"].user):
            fields["systems"] = []
        return fields


class FindingsSerializer(serializers.Serializer[object]):
    findings = TypedJSONField(
        human_evaluations.Findings | None,
        help_text="Null until you have finished rating. The owner and admins also get the "
        "findings if they have not started. Once you have got a result, you can no longer rate.",
    )


class ItemSerializer(serializers.Serializer[object]):
    item = serializers.IntegerField(
        allow_null=True, help_text="Null when you have judged every segment."
    )
    source = serializers.CharField(required=False)  # type: ignore[assignment]
    translations = serializers.ListField(child=serializers.CharField(), required=False)


class JudgementSerializer(serializers.Serializer[object]):
    item = serializers.IntegerField(min_value=0, max_value=MAX_ID)
    scores = serializers.ListField(
        child=serializers.IntegerField(min_value=0, max_value=100),
        help_text="One score for each translation, in the order that you received them. "
        "In an A/B evaluation, the higher score wins.",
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
        evaluation = validate_form(EvaluationForm, request).save(signed_in_user(request))
        return Response(self.get_serializer(evaluation).data, 201)

    @extend_schema(responses=FindingsSerializer)
    @action(["GET"], detail=True)
    def findings(self, request: Request, pk: str) -> Response:
        findings = human_evaluations.compute_findings(self.get_object(), signed_in_user(request))
        return Response({"findings": findings and findings.model_dump()})

    @extend_schema(request=JudgementSerializer, responses=ItemSerializer)
    @action(["GET", "POST"], detail=True, permission_classes=[IsAuthenticated])
    def rate(self, request: Request, pk: str) -> Response:
        """Get the next segment to rate. A POST first stores your judgement of a segment."""
        evaluation = self.get_object()
        if request.method == "POST":
            judgement = validate_data(JudgementSerializer, request.data)
            judged_item = get_object_or_404(evaluation.items, pk=judgement["item"])
            human_evaluations.save_judgement(
                judged_item, signed_in_user(request), judgement["scores"]
            )
        if not (item := human_evaluations.next_item(evaluation, signed_in_user(request))):
            return Response({"item": None})
        texts = human_evaluations.shuffled_translations(item, signed_in_user(request))
        return Response({"item": item.pk, "source": item.source, "translations": texts})
