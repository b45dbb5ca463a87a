# The server and its Postgres. docs/operations.md says how to make the three files in secrets/.
name: pacegate

services:
  server:
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    command:
      - server
      - --data=/var/lib/pacegate
      - --listen=0.0.0.0:7260
      - --database-url-file=/run/secrets/database_url
      - --webhook-secret-file=/run/secrets/webhook_secret
      - --log-format=json
      - --behind-proxy
    secrets: [database_url, webhook_secret]
    # Plain HTTP, and so only for a TLS proxy on this machine.
    ports: ["127.0.0.1:7260:7260"]
    volumes: ["server:/var/lib/pacegate"]
    read_only: true
    tmpfs: [/tmp, "/run/lock:mode=1777"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    # The version of the image's pg_dump, which backups use.
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: pacegate
      POSTGRES_PASSWORD_FILE: /run/secrets/database_password
    secrets: [database_password]
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pacegate]
      interval: 5s
      retries: 20

secrets:
  database_password:
    file: secrets/database_password
  database_url:
    file: secrets/database_url
  webhook_secret:
    file: secrets/webhook_secret

volumes:
  server:
  postgres:
