# Build and push the two targets of deploy/Dockerfile, and name them here with their tags.
images:
  service: ""
  executor: ""
  pullPolicy: IfNotPresent
  # Names of secrets.
  pullSecrets: []

# The chart makes no secret. Each of these names a key of one of yours, and only the services that need it get it.
secrets:
  serviceToken: {name: spindle, key: service-token}
  operatorKey: {name: spindle, key: operator-key}
  encryptionKey: {name: spindle, key: encryption-key}
  postgresURL: {name: spindle, key: postgres-url}
  natsURL: {name: spindle, key: nats-url}

# Before each install and upgrade, a job adds whichever of the first three keys your secret lacks.
# Turn it off if something else writes that secret, and then supply all three.
bootstrap:
  enabled: true
  # Lets it replace a lost encryption key, though the stored secrets become unreadable.
  acceptLostSecrets: false
  podAnnotations: {}

# config.toml, for orchestrators and samplers.
config: |
  model = "gpt-6.3-astra"
  model_provider = "openai"

# Where executors keep checkpoints: one of the two.
objectStore:
  # An s3:// URL, and a secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  url: ""
  credentialsSecret: ""
  # A ReadWriteMany claim. Its file system must support ID-mapped mounts, which NFS does not.
  claim: ""

tls:
  # A secret with tls.crt and tls.key, to serve the API over TLS.
  apiSecret: ""
  # A secret with tls.crt, tls.key and ca.crt, for mutual TLS between the services.
  # The certificate must have the DNS name "spindle".
  serviceSecret: ""

api:
  type: ClusterIP
  port: 7480
  annotations: {}

# The company's network. See docs/network.md.
network:
  # A proxy for all that leaves the cluster, such as http://proxy.example.com:3128, and the hosts that do without it.
  # If it needs a password, leave it empty and give the services HTTP_PROXY and HTTPS_PROXY by envFrom.
  proxy: ""
  noProxy: []
  # A config map whose ca.crt has further authorities, which the services and their sandboxes trust.
  extraCAs: ""
  # Package mirrors, each KIND=URL.
  mirrors: []
  # Rules for all four network policies, which otherwise allow no private address: for the proxy, the mirrors and tenants' private hosts.
  egress: []

networkPolicy:
  enabled: true
  # Peers that may call the API. With none, all may.
  apiFrom: []
  # The egress rules by which orchestrators and the metadata service reach Postgres and NATS.
  stores:
    - ports: [{port: 5432}, {port: 6432}, {port: 4222}]

# All four services also take env, envFrom, podAnnotations, nodeSelector, tolerations, affinity,
# priorityClassName, and egress: further rules for their network policy. `replicas` counts only without autoscaling.
orchestrator:
  replicas: 2
  autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 10, cpuPercent: 70}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

# Give it the providers' keys, as with envFrom: [{secretRef: {name: providers}}].
sampler:
  # How long a model's responses may go on after SIGTERM.
  drainSeconds: 30
  replicas: 2
  autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 10, cpuPercent: 70}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

metadata:
  replicas: 2
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 4, cpuPercent: 70}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

executor:
  replicas: 2
  autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 20, cpuPercent: 70}
  # Also scale out whenever a turn waits for room. It needs an adapter that serves the
  # external metric spindle_turns_waiting_for_executor.
  scaleOnWaitingTurns: false
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 16Gi}
  # How many threads work on one executor at once.
  capacity: 32
  # The most that one sandbox gets, unless its tenant's allowance says otherwise.
  sandbox: {memory: 8GiB, cpus: 4, processes: 4096, disk: 20GiB}
  # A pod cannot make cgroups, so the kernel enforces none of these for one sandbox. Memory and processes are
  # then only watched, and CPU is not limited. An executor refuses to start if one that it lacks is not listed.
  acceptUnenforced: [cpu, memory, processes]
  # What environments can ask for.
  labels: {}
  # How long commands may go on after SIGTERM.
  drainSeconds: 30
  # The volume of the pod's own data folder, which is a cache. The default is an emptyDir.
  dataVolume: {}
  # Both must be installed on the nodes. Leave the second empty where they have no AppArmor.
  seccompProfile: spindle-executor.json
  appArmorProfile: spindle-executor
