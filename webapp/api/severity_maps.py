"""API endpoints for severity maps."""

from typing import Any

from django.core.exceptions import ValidationError
from rest_framework import serializers, viewsets
from rest_framework.validators import UniqueValidator

from jobs.models import SeverityMap
from jobs.models.severity_map import NAME_ERRORS, WEIGHT_FIELDS


class SeverityMapSerializer(serializers.ModelSerializer[SeverityMap]):
    class Meta:
        model = SeverityMap
        fields = ["id", "name", *WEIGHT_FIELDS, "built_in"]
        extra_kwargs = {
            "name": {
                "error_messages": NAME_ERRORS,
                "validators": [UniqueValidator(SeverityMap.objects.all(), NAME_ERRORS["unique"])],
            }
        }

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        weights = {
            name: attrs.get(name, getattr(self.instance, name, None)) for name in WEIGHT_FIELDS
        }
        try:
            SeverityMap(**weights).clean()
        except ValidationError as error:
            raise serializers.ValidationError(error.messages) from error
        return attrs


class SeverityMapViewSet(viewsets.ModelViewSet[SeverityMap]):
    """Token rewards by severity. A run keeps the weights that it was launched with."""

    queryset = SeverityMap.objects.all()
    serializer_class = SeverityMapSerializer

    def perform_create(self, serializer: serializers.BaseSerializer[SeverityMap]) -> None:
        serializer.save(owner=self.request.user)
