package binary_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
)

func TestBootstrapMakesEachKeyOnceAndReplacesALostOne(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fileOf := func(key string) string { return "keys/" + key + "/value" }
	valueOf := func(key string) string { return strings.TrimSpace(s.Read(fileOf(key))) }
	metadataHost := s.network.Host()
	s.Env["SPINDLE_POSTGRES_URL"], s.Env["SPINDLE_METADATA"], s.Env["SPINDLE_KEYS_DIR"] = postgresFor(t, s.User), metadataHost+servicePort, s.Path("keys")
	s.Env["SPINDLE_TOKEN"], s.Env["SPINDLE_SERVICE_TOKEN"] = "", ""
	s.Env["SPINDLE_SERVICE_TOKEN_FILE"], s.Env["SPINDLE_ENCRYPTION_KEY_FILE"] = s.Path(fileOf("service-token")), s.Path(fileOf("encryption-key"))
	var running []*rig.Process
	restart := func() web {
		for _, process := range running {
			process.Signal(syscall.SIGTERM)
			process.Wait()
		}
		running = []*rig.Process{s.serve(nil, "metadata", metadataHost), s.serve(nil, "orchestrator", s.hosts[0], "--cluster-listen", s.hosts[0]+clusterPort)}
		return newWeb(t, s.hosts[0]+servicePort, valueOf("operator-key"))
	}

	// Of two at once, one makes the keys.
	racing := s.Start("bootstrap")
	printed := s.Run("bootstrap").String() + racing.Wait().String()
	if strings.Count(printed, "made ") != 3 || strings.Count(printed, "kept ") != 3 {
		t.Fatal(printed)
	}
	for _, key := range []string{"operator-key", "service-token", "encryption-key"} {
		if info, err := os.Stat(s.Path(fileOf(key))); err != nil || info.Mode().Perm() != 0o600 || strings.Contains(printed, valueOf(key)) {
			t.Errorf("the %s is not private: %v, %v", key, info, err)
		}
	}
	api := restart()
	putSecret := func() {
		api.call("PUT", "/v1/secrets/GIT", `{"value": "long-enough-value", "use": {"hosts": {"hosts": ["example.com"]}}}`)
	}
	putSecret()

	// The running cluster takes a new operator's key, and drops the lost one.
	must(t, os.Remove(s.Path(fileOf("operator-key"))))
	expect(t, s.Run("bootstrap"), 0, "made ", "operator-key", "kept ", "kept ")
	lost := api
	api = newWeb(t, api.address, valueOf("operator-key"))
	if code, _ := lost.try("GET", "/v1/identity", ""); code != http.StatusUnauthorized {
		t.Errorf("the lost key gets %d", code)
	}
	api.call("POST", "/v1/keys", `{"name": "other", "role": "ACCESS_ROLE_OPERATOR"}`)
	api.call("DELETE", "/v1/keys/"+api.call("GET", "/v1/identity", "").Get("actor.id").Str, "")
	if again := s.Run("bootstrap"); again.Code != 0 || !strings.Contains(again.Stderr, "--rotate operator-key") {
		t.Errorf("with its key revoked, it gives %v", again)
	}

	// A rotated encryption key still opens the secrets.
	must(t, os.Remove(s.Path(fileOf("service-token"))))
	rotated := s.Run("bootstrap", "--rotate", "operator-key", "--rotate", "encryption-key")
	if expect(t, rotated, 0, "made ", "made ", "Restart", "made "); rotated.Stderr != "" {
		t.Errorf("a rotation gives %v", rotated)
	}

	must(t, os.Remove(s.Path(fileOf("encryption-key"))))
	expectOneLine(t, s.Run("bootstrap"), 3, "stored secrets need it: 1", "--accept-lost-secrets")
	if accepted := s.Run("bootstrap", "--accept-lost-secrets"); accepted.Code != 0 || !strings.Contains(accepted.Stderr, "must put them again") {
		t.Errorf("without the encryption key, it gives %v", accepted)
	}
	api = restart()
	putSecret()
	if mended := s.Run("bootstrap"); mended.Code != 0 || mended.Stderr != "" || strings.Contains(mended.Stdout, "made ") {
		t.Errorf("with the secret put again, it gives %v", mended)
	}

	expectOneLine(t, s.Run("bootstrap", "--rotate", "all"), 2, "operator-key")
	expectOneLine(t, s.Run("bootstrap", "--kubernetes-secret", "s"), 2, "one place")
	s.Write(fileOf("service-token"), strings.Repeat("x", 64<<10+1))
	expectOneLine(t, s.Run("bootstrap"), 3, "limit of 64 KiB")
}
