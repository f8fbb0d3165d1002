# Build from the repository's root: docker build -f deploy/Dockerfile --target service|executor .

FROM golang:1.26-trixie AS build
# The image's Go may be older than go.mod's.
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -o /spindle ./cmd/spindle

FROM debian:trixie-slim AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 spindle \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/spindle spindle
# A new volume takes its owner from the folder that it covers.
RUN for key in operator-key service-token encryption-key; do install -d -o spindle -g spindle -m 0700 "/var/lib/spindle/keys/$key"; done
ENTRYPOINT ["spindle"]

# The orchestrator, the sampler and the metadata service.
FROM base AS service
COPY --from=build /spindle /usr/local/bin/spindle
USER 10001:10001

# Sandboxes see this image's /usr, so what is installed here is what agents can run.
FROM base AS executor
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bubblewrap build-essential git jq nodejs npm procps \
        python-is-python3 python3 python3-pip python3-venv ripgrep unzip \
    && rm -rf /var/lib/apt/lists/*
RUN install -d -o spindle -g spindle -m 0700 /var/lib/spindle/cache /var/lib/spindle/checkpoints
COPY --from=build /usr/local/go /usr/local/go
COPY --from=build /spindle /usr/local/bin/spindle
USER 10001:10001
