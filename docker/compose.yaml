name: errata

x-errata: &errata
  init: true
  restart: unless-stopped
  stop_grace_period: 150s  # a run has two minutes to save a checkpoint
  volumes: ["data:/data"]
  environment:
    DATABASE_URL: postgres://errata:${POSTGRES_PASSWORD:?set a password that has only letters and digits}@postgres:5432/errata
    REDIS_URL: redis://redis:6379/0
    ERRATA_ALLOWED_HOSTS: ${ERRATA_ALLOWED_HOSTS:-localhost}
    ERRATA_HTTPS: ${ERRATA_HTTPS:-false}
    HF_TOKEN: ${HF_TOKEN:-}

services:
  web:
    <<: *errata
    build: {context: .., dockerfile: docker/Dockerfile, target: web}
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/')"]
      interval: 10s
      start_period: 60s

  # For each additional GPU, copy this service and give it that GPU's id.
  worker:
    <<: *errata
    build: {context: .., dockerfile: docker/Dockerfile, target: worker}
    shm_size: 1gb  # for NCCL
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]
    depends_on:
      web: {condition: service_healthy}
    healthcheck:
      test: [CMD, errata, worker, --check]
      interval: 60s
      start_period: 60s

  postgres:
    image: postgres:15
    restart: unless-stopped
    volumes: ["database:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: errata
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password that has only letters and digits}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, errata]
      interval: 5s

  redis:
    image: valkey/valkey:9
    restart: unless-stopped
    command: [valkey-server, --save, ""]  # the broker has no data that must be saved
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 5s

volumes:
  data:
  database:
