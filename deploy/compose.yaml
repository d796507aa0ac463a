# A coordinator and two workers on one machine. docs/guides/containers.md has the steps.
name: floodlit

x-floodlit: &floodlit
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      BASE: ${BASE:-debian:bookworm-slim}
      WORKSPACE: ${WORKSPACE:-/workspace}
      USER_ID: ${USER_ID:-1000}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  coordinator:
    <<: *floodlit
    command:
      - coordinator
      - --listen=0.0.0.0:7070
      - --web-listen=0.0.0.0:7072
      - --web-url=https://${HOST:?name the host that is in the certificate}:7072
      - --state=/var/lib/floodlit
      - --tokens=/etc/floodlit/tokens
      - --tls-cert=/etc/floodlit/server.pem
      - --tls-key=/etc/floodlit/server.key
    ports: ["7070:7070", "7072:7072"]
    networks:
      default:
        # The workers reach it under the name that is in its certificate.
        aliases: ["${HOST}"]
    volumes:
      - state:/var/lib/floodlit
      # A whole folder is mounted, so that SIGHUP finds a file that was replaced.
      - ./secrets/coordinator:/etc/floodlit:ro

  worker:
    <<: *floodlit
    command:
      - worker
      - --isolation=container
      - --coordinator=grpcs://${HOST}:7070
      - --tls-ca=/etc/floodlit/ca.pem
      - --work-dir=/var/lib/floodlit
      - --workers=${SLOTS:-2}
    environment:
      FLOODLIT_TOKEN: ${WORKER_TOKEN:?give the token that has the work right}
    volumes:
      - ./secrets/ca.pem:/etc/floodlit/ca.pem:ro
    # On SIGTERM a worker finishes the tests that it has started.
    stop_grace_period: 10m
    deploy:
      replicas: 2

volumes:
  state:
