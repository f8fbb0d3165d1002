//go:build conda

package deploy_test

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/spindle/spindle/e2e/rig"
)

const chart = "deploy/helm/spindle"

const leastValues = `
images: {service: spindle:1, executor: spindle-executor:1}
objectStore: {url: "s3://checkpoints?region=eu-west-1", credentialsSecret: s3}
`

const mostValues = `
images: {service: spindle:1, executor: spindle-executor:1, pullSecrets: [registry]}
objectStore: {claim: checkpoints}
bootstrap: {enabled: false}
secrets: {operatorKey: {name: vault, key: root}}
tls: {apiSecret: api, serviceSecret: mesh}
api: {type: LoadBalancer, port: 443, annotations: {team: platform}}
network:
  proxy: http://proxy.test:3128
  noProxy: [.corp.test, 10.0.0.0/8]
  extraCAs: company
  mirrors: ["go=https://packages.corp.test/go"]
  egress: [{to: [{ipBlock: {cidr: 10.1.0.0/16}}]}]
networkPolicy:
  apiFrom: [{namespaceSelector: {matchLabels: {name: ingress}}}]
orchestrator:
  replicas: 3
  autoscaling: {enabled: false}
  podAnnotations: {team: platform}
  env: [{name: OTEL_SERVICE_NAME, value: spindle}]
  egress: [{ports: [{port: 4317}]}]
sampler:
  envFrom: [{secretRef: {name: providers}}]
metadata:
  autoscaling: {enabled: true}
executor:
  scaleOnWaitingTurns: true
  labels: {gpu: "a100, 80 GB"}
  drainSeconds: 600
  appArmorProfile: ""
  nodeSelector: {pool: sandboxes}
  tolerations: [{key: sandboxes, operator: Exists}]
  affinity: {nodeAffinity: {}}
  dataVolume: {ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}}}}
`

func TestChart(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	host := startKubernetes(t, user)
	t.Run("bootstrap", func(t *testing.T) { runBootstrapJob(t, user, host) })
	succeed(t, user, "kubectl", "create", "namespace", "strict")
	succeed(t, user, "kubectl", "label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
	for name, values := range map[string]string{"least": leastValues, "most": mostValues} {
		t.Run(name, func(t *testing.T) {
			file := user.Write(name+".yaml", values)
			succeed(t, user, "helm", "lint", "--strict", "--values", file, inRepository(t, chart))
			succeed(t, user, "helm", "install", name, inRepository(t, chart), "--values", file, "--dry-run=server")
			manifests := succeed(t, user, "helm", "template", name, inRepository(t, chart), "--values", file)
			succeed(t, user, "kubectl", "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename", user.Write("all.yaml", manifests))
			pods := podsOf(t, manifests)
			if len(pods) != map[string]int{"least": 5, "most": 4}[name] {
				t.Fatalf("the chart has %d kinds of pod", len(pods))
			}
			for _, pod := range pods {
				checkPod(t, user, pod)
			}
		})
	}
}

// podsOf returns the specs of the pods of the deployments and the job, as JSON.
func podsOf(t *testing.T, manifests string) (pods [][]byte) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(manifests)); ; {
		var object struct {
			Spec struct {
				Template struct{ Spec map[string]any }
			}
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return pods
		}
		must(t, err)
		if spec := object.Spec.Template.Spec; spec != nil {
			pod, err := json.Marshal(spec)
			must(t, err)
			pods = append(pods, pod)
		}
	}
}

// checkPod holds a pod to its service's settings, and to the strictest Pod Security Standard.
func checkPod(t *testing.T, user *rig.User, pod []byte) {
	t.Helper()
	var spec struct {
		Containers []struct {
			Name string
			Env  []struct{ Name string }
		}
	}
	must(t, json.Unmarshal(pod, &spec))
	var names []string
	for _, variable := range spec.Containers[0].Env {
		names = append(names, variable.Name)
	}
	expectKnownVariables(t, spec.Containers[0].Name, names)

	// The one thing that the standard forbids an executor is its unmasked /proc.
	restricted := string(pod)
	if spec.Containers[0].Name == "executor" {
		restricted = strings.Replace(restricted, `"procMount":"Unmasked"`, `"procMount":"Default"`, 1)
		if restricted == string(pod) {
			t.Error("the executor's /proc is masked")
		}
	}
	for namespace, spec := range map[string]string{"default": string(pod), "strict": restricted} {
		file := user.Write("pod.json", `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": `+spec+`}`)
		succeed(t, user, "kubectl", "create", "--dry-run=server", "--namespace", namespace, "--filename", file)
	}
}

func TestChartNamesMistakes(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	values := user.Write("values.yaml", leastValues)
	for mistake, want := range map[string]string{
		"images.executor=":               "/images/executor",
		"secrets.operatorKey.name=other": "bootstrap.enabled=false",
		"executor.capactiy=3":            "capactiy",
		"executor.capacity=0":            "/executor/capacity",
		"metadata.drainSeconds=3":        "drainSeconds",
		"objectStore.url=":               "either objectStore.url or objectStore.claim",
		"objectStore.claim=both":         "either objectStore.url or objectStore.claim",
		"objectStore.credentialsSecret=": "needs objectStore.credentialsSecret",
		"executor.scaleOnWaitingTurns=true,executor.autoscaling.enabled=false": "needs executor.autoscaling.enabled",
	} {
		result := run(t, user, "helm", "template", inRepository(t, chart), "--values", values, "--set", mistake)
		if result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("with %s, want a failure that says %q, got %v", mistake, want, result)
		}
	}
}
