# Spindle's four services, with Postgres and NATS. docs/deployment.md says how to set their passwords, and get the operator's key.
# Samplers and executors announce themselves, so --scale needs no other change.
name: spindle

x-service: &service
  build:
    context: .
    dockerfile: deploy/Dockerfile
    target: service
  init: true
  read_only: true
  tmpfs: [/tmp]
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:7485/readyz"]
    interval: 5s
  # A sampler or an executor gives running work 30 s, and then needs a few more to hand it on.
  stop_grace_period: 50s
  volumes:
    - &service-token service-token:/var/lib/spindle/keys/service-token:ro

x-mesh: &mesh
  SPINDLE_LISTEN: 0.0.0.0:7480
  SPINDLE_HEALTH_LISTEN: 127.0.0.1:7485
  # A company's proxy. The services reach each other and their stores without it.
  HTTP_PROXY: ${OUTBOUND_PROXY:-}
  HTTPS_PROXY: ${OUTBOUND_PROXY:-}
  NO_PROXY: ${OUTBOUND_NO_PROXY:-}
  SPINDLE_SERVICE_TOKEN_FILE: /var/lib/spindle/keys/service-token/value

x-stores: &stores
  SPINDLE_POSTGRES_URL: &postgres postgres://spindle:${POSTGRES_PASSWORD:?set it to a secret, such as from openssl rand -hex 32}@postgres/spindle?sslmode=disable
  SPINDLE_NATS_URL: nats://spindle:${NATS_PASSWORD:?set it to a secret, such as from openssl rand -hex 32}@nats:4222

x-after-keys: &after-keys
  bootstrap: {condition: service_completed_successfully}

x-after-stores: &after-stores
  <<: *after-keys
  postgres: {condition: service_healthy}
  nats: {condition: service_started}

services:
  # It runs at each start, and makes whichever key is missing. Each has a volume of its own, which only those that need it get.
  bootstrap:
    <<: *service
    command: [bootstrap]
    restart: "no"
    healthcheck: {disable: true}
    environment:
      SPINDLE_POSTGRES_URL: *postgres
      SPINDLE_KEYS_DIR: /var/lib/spindle/keys
    volumes:
      - operator-key:/var/lib/spindle/keys/operator-key
      - service-token:/var/lib/spindle/keys/service-token
      - encryption-key:/var/lib/spindle/keys/encryption-key
    networks: [stores]
    depends_on:
      postgres: {condition: service_healthy}

  orchestrator:
    <<: *service
    command: [serve, orchestrator, --config, /etc/spindle/config.toml]
    environment:
      <<: [*mesh, *stores]
      SPINDLE_CLUSTER_LISTEN: 0.0.0.0:7484
      SPINDLE_METADATA: metadata:7480
    configs: &models
      - {source: models, target: /etc/spindle/config.toml}
    ports: ["127.0.0.1:7480:7480"]
    networks: [services, stores]
    depends_on:
      <<: *after-stores
      metadata: {condition: service_started}

  sampler:
    <<: *service
    command: [serve, sampler, --config, /etc/spindle/config.toml]
    environment:
      <<: *mesh
      SPINDLE_ORCHESTRATOR: orchestrator:7484
      SPINDLE_METADATA: metadata:7480
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    configs: *models
    networks: [services]
    depends_on: *after-keys

  executor:
    <<: *service
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: executor
    command: [serve, executor]
    environment:
      <<: *mesh
      SPINDLE_ORCHESTRATOR: orchestrator:7484
      SPINDLE_METADATA: metadata:7480
      SPINDLE_DATA_DIR: /var/lib/spindle/cache
      SPINDLE_OBJECT_STORE: /var/lib/spindle/checkpoints
      # A container cannot make cgroups. So a sandbox's memory and processes are only watched, and its CPU is not limited.
      SPINDLE_ACCEPT_UNENFORCED: cpu,memory,processes
    # These bound all of an executor's sandboxes together.
    mem_limit: ${EXECUTOR_MEMORY:-16g}
    pids_limit: 32768
    # Bubblewrap makes user namespaces and mounts a /proc, which Docker's own profiles forbid. It needs no capability.
    security_opt:
      - no-new-privileges:true
      - seccomp=deploy/seccomp/spindle-executor.json
      - apparmor=spindle-executor
      - systempaths=unconfined
    volumes:
      - *service-token
      # Without a name, this one is each executor's own.
      - /var/lib/spindle/cache
      - checkpoints:/var/lib/spindle/checkpoints
    networks: [services]
    # An executor hands its workspaces on through an orchestrator, and so must stop first.
    depends_on: [orchestrator]

  metadata:
    <<: *service
    command: [serve, metadata]
    environment:
      <<: [*mesh, *stores]
      SPINDLE_ENCRYPTION_KEY_FILE: /var/lib/spindle/keys/encryption-key/value
    volumes:
      - *service-token
      - encryption-key:/var/lib/spindle/keys/encryption-key:ro
    # Samplers and executors fetch tenants' secrets from it.
    networks: [services, stores]
    depends_on: *after-stores

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: spindle
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, spindle]
      interval: 2s
      retries: 30

  nats:
    image: nats:2
    restart: unless-stopped
    command: [--jetstream, --store_dir, /data, --user, spindle, --pass, "${NATS_PASSWORD:?}"]
    volumes: ["nats:/data"]
    networks: [stores]

configs:
  models:
    file: ${SPINDLE_CONFIG:-deploy/config.toml}

networks:
  services:
  stores:
    internal: true

volumes:
  operator-key:
  service-token:
  encryption-key:
  checkpoints:
  postgres:
  nats:
