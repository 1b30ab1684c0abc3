from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache

from jobs.scheduling import broker
from jobs.scheduling.db_retry import DB_OUTAGE_ERRORS


@login_not_required
@never_cache
def health(request: HttpRequest) -> HttpResponse:
    """For a load balancer or a container's check, so it is open to all and says little."""
    parts = {"database": True, "broker": broker.is_reachable()}
    try:
        connection.cursor().execute("SELECT 1")
    except DB_OUTAGE_ERRORS:
        parts["database"] = False
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)
