apiVersion: v2
name: spindle
description: Coding agents as a service. Postgres, NATS and an object store are your own.
version: 0.1.0
appVersion: 0.1.0
# The first with user namespaces and procMount on by default.
kubeVersion: ">=1.33.0-0"
