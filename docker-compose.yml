# afterwit with everything around it, on one machine. docs/deploying.md says how to start it.
name: afterwit

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-healthcheck: &healthcheck
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 90s

x-ready: &ready
  <<: *healthcheck
  test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9464/readyz')"]

x-afterwit: &afterwit
  <<: *service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # SIGTERM takes at most --shutdown-timeout (10 s) and 10 s more.
  stop_grace_period: 30s
  depends_on:
    topics: {condition: service_completed_successfully}

# Each is passed on if the shell or .env sets it. Without a model, rules write the proposals.
x-model: &model
  AFTERWIT_MODEL:
  AFTERWIT_API_BASE:
  AFTERWIT_CRITIQUE:
  AFTERWIT_PRICE:
  AFTERWIT_MAX_SPEND_PER_DAY:
  ANTHROPIC_API_KEY:
  GEMINI_API_KEY:
  OPENAI_API_KEY:

x-store: &store
  AFTERWIT_DB: &store-url postgresql://afterwit@postgres:5432/afterwit
  PGPASSWORD: &store-password ${POSTGRES_PASSWORD:?set it in .env, as docs/deploying.md shows}

x-consumer: &consumer
  <<: *afterwit
  command: [run, "--brokers=kafka:19092", --metrics-host=0.0.0.0, --policies=/policies/policies.toml]
  environment: *model
  # The folder and not the file: an editor replaces a file, and a mount would keep the old one.
  volumes: ["${POLICY_FOLDER:-./deploy/policies}:/policies:ro"]
  extra_hosts: ["host.docker.internal:host-gateway"]
  healthcheck: *ready

services:
  kafka:
    <<: *service
    image: &kafka-image apache/kafka:4.4.0
    environment:
      CLUSTER_ID: YWZ0ZXJ3aXQtY29tcG9zZQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # The defaults ask for three nodes, and no group or transaction could start.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 3
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 30s
    healthcheck:
      <<: *healthcheck
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 30s

  topics:
    image: *kafka-image
    command: [bash, /deploy/create-topics, "kafka:19092"]
    volumes: ["./deploy/create-topics:/deploy/create-topics:ro"]
    depends_on:
      kafka: {condition: service_healthy}

  collector:
    <<: *service
    # The official image holds no program that could ask for the Collector's health.
    build:
      context: deploy
      dockerfile_inline: |
        FROM busybox:1.37.0-musl AS probe
        FROM otel/opentelemetry-collector-contrib:0.165.0
        COPY --from=probe /bin/busybox /probe/wget
    command: [--config=/deploy/collector.yaml]
    volumes: ["./deploy/collector.yaml:/deploy/collector.yaml:ro"]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on:
      topics: {condition: service_completed_successfully}
    healthcheck:
      <<: *healthcheck
      test: [CMD, /probe/wget, -q, -O, /dev/null, "http://127.0.0.1:13133/"]

  bridge:
    <<: *afterwit
    command: [bridge, "--brokers=kafka:19092", --metrics-host=0.0.0.0, --metrics-port=9464]
    healthcheck: *ready

  # Two services and not two replicas: Prometheus then knows both, and can tell that one is down.
  consumer-1: *consumer
  consumer-2: *consumer

  postgres:
    <<: *service
    image: postgres:17.6-bookworm
    environment:
      POSTGRES_USER: afterwit
      POSTGRES_PASSWORD: *store-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      <<: *healthcheck
      test: [CMD, pg_isready, --host=127.0.0.1, --username=afterwit]

  # The first release kept a SQLite file in this volume. If there is one, it is copied, once.
  upgrade:
    <<: *afterwit
    command: [copy, --once, --db=/data/lessons.db]
    environment:
      AFTERWIT_TO: *store-url
      PGPASSWORD: *store-password
    volumes: ["lessons:/data"]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  lessons:
    <<: *afterwit
    command: [serve, --host=0.0.0.0]
    environment:
      <<: *store
      AFTERWIT_REVIEW_TOKEN: ${AFTERWIT_REVIEW_TOKEN:?set it in .env, as docs/deploying.md shows}
      AFTERWIT_READ_TOKEN: ${AFTERWIT_READ_TOKEN:?set it in .env, as docs/deploying.md shows}
      AFTERWIT_TRACE_URL:
    ports: ["127.0.0.1:8321:8321"]
    depends_on:
      upgrade: {condition: service_completed_successfully}
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8321/healthz')"]

  learner:
    <<: *afterwit
    command: [learn, "--brokers=kafka:19092", --metrics-host=0.0.0.0, --metrics-port=9464]
    # The model critiques the turns that are reported as failed later.
    environment:
      <<: [*store, *model]
      AFTERWIT_WEBHOOK:
      AFTERWIT_WEBHOOK_SECRET:
      AFTERWIT_PUBLIC_URL:
      AFTERWIT_TRACE_URL:
    extra_hosts: ["host.docker.internal:host-gateway"]
    depends_on:
      topics: {condition: service_completed_successfully}
      upgrade: {condition: service_completed_successfully}
    healthcheck: *ready

  prometheus:
    <<: *service
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/deploy/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/deploy/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.4.11
    environment:
      # Anyone who reaches the port may look, and there is no account to guess a password for.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/afterwit.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/afterwit.yaml:ro
      - ./deploy/grafana/provider.yaml:/etc/grafana/provisioning/dashboards/afterwit.yaml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/afterwit.json:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  traffic:
    <<: *afterwit
    profiles: [traffic]
    command: [demo, --traffic, "--brokers=kafka:19092", --topic=trace-events]
    restart: "no"

volumes:
  kafka:
  lessons:
  postgres:
  prometheus:
