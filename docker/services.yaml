# What compose.yaml and `fedfire deploy compose` build their services on.
services:
  confined:
    image: localhost/fedfire:edge
    pull_policy: never
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    logging:
      driver: json-file
      options: {max-size: 10m}

  member:
    extends: confined
    restart: unless-stopped
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, fedfire, federation, status, /bundle, --check]
      interval: 60s
      timeout: 50s
      start_period: 120s

  admin:
    extends: confined
    entrypoint: [fedfire, federation]
    command: [status, /bundle]
