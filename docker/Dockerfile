# Build from the root of the checkout: docker build -f docker/Dockerfile --target web .
FROM python:3.11-slim-bookworm AS base
ENV ERRATA_HOME=/data HF_HOME=/data/hub PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 1000 errata && install -d -o errata /data
COPY requirements.lock /tmp/

# The web image also runs imports, exports and "Try it". The CPU build of torch is enough for them.
FROM base AS web
# `errata backup` needs pg_dump. Its version must match the PostgreSQL server in compose.yaml.
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-client-15 \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-deps -c /tmp/requirements.lock torch --index-url https://download.pytorch.org/whl/cpu
COPY . /src
RUN pip install -c /tmp/requirements.lock /src && errata setup
USER errata
EXPOSE 8000
CMD ["errata", "serve", "--host", "0.0.0.0", "--port", "8000", "--no-run-workers"]

# Torch's default build includes the CUDA libraries. The container runtime provides the driver.
FROM base AS worker
# The image has no C compiler, which torch would need to compile operations at their first use.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility TORCH_DISABLE_NATIVE_JIT=1
RUN pip install -c /tmp/requirements.lock torch
COPY . /src
RUN pip install -c /tmp/requirements.lock /src && errata setup
USER errata
CMD ["errata", "worker"]
