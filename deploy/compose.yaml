# Uptier on one host. README.md, beside this file, says how to start it.
name: uptier

x-lasting: &lasting
  restart: unless-stopped
  logging:
    driver: local

x-uptier: &uptier
  <<: *lasting
  image: uptier
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  environment:
    UPTIER_CONFIG: /project/uptier.toml
    UPTIER_DATABASE_URL: postgresql://uptier:${POSTGRES_PASSWORD:?set it in .env}@postgres/uptier
    UPTIER_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    UPTIER_MEMORY__QDRANT_URL: http://qdrant:6333
  volumes:
    - ./project:/project:ro
    - models:/home/uptier/.cache
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *uptier
  stop_grace_period: 21m # longer than workers.model_timeout_seconds, and than the slowest tool
  healthcheck:
    test: [CMD, uptier, status, --here]
    interval: 60s
    timeout: 30s
    start_period: 60s

services:
  postgres:
    <<: *lasting
    image: postgres:17
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: uptier
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    shm_size: 256mb
    stop_grace_period: 1m
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # By TCP: while it sets a new database up, it answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, uptier]
      interval: 5s
      start_period: 60s

  redis:
    <<: *lasting
    image: redis:8
    # Nothing is saved: Postgres owns redelivery.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  qdrant:
    <<: *lasting
    image: qdrant/qdrant:v1.15.5
    environment:
      QDRANT__SERVICE__API_KEY: ${QDRANT_API_KEY:?set it in .env}
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes: ["qdrant:/qdrant/storage"]
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/6333"] # the image has no curl
      interval: 5s

  migrate:
    <<: *uptier
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: migrate
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *uptier
    command: web
    ports: ["127.0.0.1:8750:8750"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8750/readyz')"]
      interval: 15s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *worker
    command: worker --queues route,decide,sweep

  tools:
    <<: *worker
    command: worker --queues execute

  memory:
    <<: *worker
    command: worker --queues memory
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
      qdrant: { condition: service_healthy }

  beat:
    <<: *uptier
    command: beat

volumes:
  postgres:
  qdrant:
  models:
