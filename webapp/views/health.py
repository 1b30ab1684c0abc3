"""The health check."""

from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache

from jobs.scheduling import broker, disk
from jobs.scheduling.db_retry import DB_OUTAGE_ERRORS


@login_not_required
@never_cache
def health(request: HttpRequest) -> HttpResponse:
    """Load balancers and containers call this, so it needs no sign-in and reveals no details."""
    is_healthy = {"database": True, "broker": broker.is_reachable(), "disk": not disk.is_full()}
    try:
        connection.cursor().execute("SELECT 1")
    except DB_OUTAGE_ERRORS:
        is_healthy["database"] = False
    return JsonResponse(is_healthy, status=200 if all(is_healthy.values()) else 503)
