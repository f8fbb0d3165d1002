//go:build conda

package deploy_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
)

// runBootstrapJob plays the node for the chart's job: the binary gets the job's arguments and variables, and its account's rights.
func runBootstrapJob(t *testing.T, user *rig.User, apiServer string) {
	kubectl := func(args ...string) string { return succeed(t, user, "kubectl", append(args, "--namespace", "job")...) }
	postgres := loopback.NewNetwork().Host() + ":15432"
	loopback.StartPostgres(t, t.TempDir(), postgres)
	kubectl("create", "namespace", "job")
	kubectl("create", "secret", "generic", "spindle", "--from-literal=postgres-url="+loopback.PostgresURL(postgres), "--from-literal=service-token=from-before")
	kubectl("create", "secret", "generic", "other")
	kubectl("create", "--filename", user.Write("job.yaml", succeed(t, user, "helm", "template", "spindle", inRepository(t, chart),
		"--namespace", "job", "--values", user.Write("job-values.yaml", leastValues), "--show-only", "templates/bootstrap.yaml")))
	keyOf := func(key string) string {
		value, err := base64.StdEncoding.DecodeString(gjson.Get(kubectl("get", "secret", "spindle", "--output", "json"), "data."+key).Str)
		must(t, err)
		return string(value)
	}

	spec := gjson.Get(kubectl("get", "job", "spindle-bootstrap", "--output", "json"), "spec.template.spec")
	pod := rig.NewUser(t)
	pod.Write("account/token", kubectl("create", "token", spec.Get("serviceAccountName").Str))
	pod.Write("account/namespace", "job")
	pod.Write("account/ca.crt", user.Read("certificates/apiserver.crt"))
	pod.Env["SPINDLE_KUBERNETES_ACCOUNT"], pod.Env["KUBERNETES_SERVICE_HOST"], pod.Env["KUBERNETES_SERVICE_PORT"] = pod.Path("account"), apiServer, "16443"
	for _, variable := range spec.Get("containers.0.env").Array() {
		name := variable.Get("name").Str
		if pod.Env[name] = variable.Get("value").Str; pod.Env[name] == "" {
			pod.Env[name] = keyOf(variable.Get("valueFrom.secretKeyRef.key").Str)
		}
	}
	expectMade := func(want int) {
		t.Helper()
		if result := pod.Run(spec.Get("containers.0.args.0").Str); result.Code != 0 || strings.Count(result.Stdout, "made ") != want {
			t.Fatalf("want %d keys made, got %v", want, result)
		}
	}

	expectMade(2)
	first, encryption := keyOf("operator-key"), keyOf("encryption-key")
	expectMade(0)
	kubectl("patch", "secret", "spindle", "--patch", `{"data": {"operator-key": null}}`)
	expectMade(1)
	if next := keyOf("operator-key"); next == first || next == "" || keyOf("encryption-key") != encryption || keyOf("service-token") != "from-before" || keyOf("postgres-url") == "" {
		t.Error("the job did not replace the operator's key alone")
	}
	if result := pod.Run("bootstrap", "--kubernetes-secret", "other"); result.Code == 0 || !strings.Contains(result.Stderr, "forbidden") {
		t.Errorf("for a secret that the chart does not name, the job gives %v", result)
	}
}
