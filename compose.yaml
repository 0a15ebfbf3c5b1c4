# A cluster on one host, to try out: PostgreSQL, Temporal's development server, two servers and three workers.
# See docs/cluster.md.
name: toolcrib

x-node: &node
  build: .
  init: true
  restart: unless-stopped
  # Longer than --grace, which running writes get in order to finish.
  stop_grace_period: 75s
  environment:
    TOOLCRIB_JOURNAL: postgresql://toolcrib:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/toolcrib
    TOOLCRIB_TEMPORAL: temporal:7233
    TOOLCRIB_API_KEY: ${TOOLCRIB_API_KEY:?set it to a long random admin key}
  volumes:
    - ${WORKSPACE:?set it to the folder of your toolcrib.yaml}:/workspace
    - files:/workspace/files
  tmpfs:
    - /workspace/.toolcrib:uid=1000,mode=700
  depends_on:
    postgres: {condition: service_healthy}
    temporal: {condition: service_healthy}

services:
  server:
    <<: *node
    deploy: {replicas: 2}
    ports: ["127.0.0.1:8000-8001:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s

  worker:
    <<: *node
    command: [worker]
    deploy: {replicas: 3}

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_USER: toolcrib
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: [journal:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, toolcrib]
      interval: 2s
      retries: 30

  # It keeps nothing over a restart. Workers then tell it again of the runs that the journal has going.
  temporal:
    image: temporalio/temporal
    restart: unless-stopped
    command: [server, start-dev, --ip, 0.0.0.0, --headless]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]
      interval: 2s
      retries: 30

volumes:
  journal:
  files:
