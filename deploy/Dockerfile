# Build it from the repository's root: docker build -f deploy/Dockerfile -t floodlit .
# For workers, BASE must be the image in which the clients run. See docs/guides/containers.md.
ARG BASE=debian:bookworm-slim

# The binary needs this glibc, 2.36, or a later one.
FROM rust:1.89-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package floodlit

# hadolint ignore=DL3006
FROM ${BASE}
# The folder above the clients' checkouts and build trees, and the user that the clients run as.
ARG WORKSPACE=/workspace
ARG USER_ID=1000
USER 0
RUN install -d -m 755 -o "${USER_ID}" -g "${USER_ID}" "${WORKSPACE}" /var/lib/floodlit
COPY --from=build /src/target/release/floodlit /usr/local/bin/floodlit
USER ${USER_ID}:${USER_ID}
# floodlit is the first process, so that no shell or init shows the token to tests.
ENTRYPOINT ["floodlit"]
