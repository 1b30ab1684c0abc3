"""Django's settings. They come from environment variables, which docs/deployment.md lists."""

import hashlib
import os
import secrets
import tempfile
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import environ
from filelock import FileLock

from mtcore.core.paths import errata_home

env = environ.Env()

ERRATA_HOME = errata_home()
ERRATA_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
for _name in ("datasets", "models", "uploads"):
    (ERRATA_HOME / _name).mkdir(exist_ok=True)
MODEL_DIRS = [
    ERRATA_HOME / "models",
    *(
        Path(path).absolute()
        for path in os.environ.get("ERRATA_MODEL_DIRS", "").split(os.pathsep)
        if path
    ),
]


def _secret_key() -> str:
    file = ERRATA_HOME / "secret_key"
    with FileLock(file.with_suffix(".lock")):
        file.touch(mode=0o600)
        if not file.stat().st_size:
            file.write_text(secrets.token_urlsafe(50))
        return file.read_text()


def _redis_socket() -> Path:
    socket = ERRATA_HOME / "broker.sock"
    # A socket's path is limited to about 100 bytes, and this one must also be valid in a URL.
    if len(bytes(socket)) < 100 and quote(str(socket)) == str(socket):
        return socket
    name = hashlib.sha256(bytes(ERRATA_HOME)).hexdigest()[:16]
    return Path(tempfile.gettempdir(), f"errata-{name}", socket.name)


SECRET_KEY = os.environ.get("ERRATA_SECRET_KEY") or _secret_key()
DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *env.list("ERRATA_ALLOWED_HOSTS", default=[])]
REDIS_SOCKET = None if os.environ.get("REDIS_URL") else _redis_socket()
REDIS_URL = os.environ.get("REDIS_URL") or f"unix://{REDIS_SOCKET}"
LEASE_SECONDS = env.float("ERRATA_LEASE_SECONDS", default=60)
WATCHDOG_SECONDS = env.float("ERRATA_WATCHDOG_SECONDS", default=1800)
LIVE_GB = env.float("ERRATA_LIVE_GB", default=None)

if os.environ.get("DATABASE_URL"):
    DATABASES = {"default": env.db_url_config(os.environ["DATABASE_URL"])}
else:
    DATABASES = {
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ERRATA_HOME / "errata.db"}
    }
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # Without IMMEDIATE, a transaction that reads and then writes fails at once if another writes.
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        # Without a limit, the write-ahead log keeps the space of the largest transaction so far.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; "
        f"PRAGMA journal_size_limit={8 * 2**20}",
    }
else:
    # A frozen worker's open transaction would stop the reaper from requeuing its run.
    DATABASES["default"]["OPTIONS"] = {
        "connect_timeout": 10,
        "options": f"-c idle_in_transaction_session_timeout={int(LEASE_SECONDS * 500)}",
    } | DATABASES["default"].get("OPTIONS", {})
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "webapp",
    "jobs",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "knox",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "webapp.faults.FaultMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "webapp.urls"

# Templates and static files are inside this package in a wheel, and beside it in a checkout.
_PACKAGE = Path(__file__).parent
_ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").exists() else _PACKAGE.parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "webapp.templatetags.errata",
            ],
            "context_processors": [
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "django.template.context_processors.request",
            ],
        },
    }
]
FORM_RENDERER = "webapp.forms.renderer.Renderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
SERVESTATIC_USE_FINDERS = True

FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.TemporaryFileUploadHandler"]
FILE_UPLOAD_TEMP_DIR = str(ERRATA_HOME / "uploads")

LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "runs"
PASSWORD_RESET_TIMEOUT = 24 * 3600  # how long a sign-in link lasts
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# Lock by user name only: users behind a proxy share one address, and an attacker may have many.
AXES_LOCKOUT_PARAMETERS = ["username"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_DISABLE_ACCESS_LOG = True
AXES_LOCKOUT_TEMPLATE = "registration/locked.html"
# Cookies are shared among all ports of a host, and other Django apps use the default names.
SESSION_COOKIE_NAME = "errata_session"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = env.bool("ERRATA_HTTPS", default=False)
if SESSION_COOKIE_SECURE:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = ["^health/$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
SILENCED_SYSTEM_CHECKS = [
    "axes.W006",  # see AXES_LOCKOUT_PARAMETERS
    # HSTS for subdomains and browsers' preload lists would affect hosts that are not ours.
    "security.W005",
    "security.W021",
]
TIME_ZONE = "UTC"
USE_I18N = False

CHANNEL_LAYERS = {
    "default": {
        # The core layer drops a slow reader's newest messages, and its idle sockets time out.
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [{"address": REDIS_URL, "socket_timeout": 15}]},
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "knox.auth.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["webapp.api.common.IsOwnerOrReadOnly"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": [
        f"webapp.request_checks.{name}Parser" for name in ("JSON", "Form", "MultiPart")
    ],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "webapp.api.common.Pagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "webapp.api.common.LenientNegotiation",
    "EXCEPTION_HANDLER": "webapp.api.common.handle_exception",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
REST_KNOX = {"TOKEN_TTL": None}  # the default, 10 hours, is shorter than a run
SPECTACULAR_SETTINGS = {
    "TITLE": "Errata",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
    "POSTPROCESSING_HOOKS": [],  # the default one names enums after their fields, which collide
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "axes": {"level": "ERROR"}},
}
