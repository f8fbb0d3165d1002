package binary_test

import (
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/spindle/spindle/internal/rpc/certtest"
)

func TestPostgresWithVerifiedTLS(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	host, misnamed := s.network.Host(), s.network.Host()
	files, authority := certify(t, s.User, x509.Certificate{IPAddresses: []net.IP{net.ParseIP(host)}})
	must(t, os.Chmod(files[3], 0o600))
	s.postgres(host+","+misnamed, "--ssl=on", "--ssl-cert-file="+files[1], "--ssl-key-file="+files[3])
	url := func(host, authority string) string {
		return "postgres://spindle@" + host + "/postgres?sslmode=verify-full&sslrootcert=" + authority
	}
	s.executor("only")
	_, api := s.start(url(host, authority))
	api.create("{}").prints("echo secure", "secure")

	for reason, url := range map[string]string{
		"unknown authority": url(host, s.Write("other.pem", certtest.New(t).PEM)),
		"not " + misnamed:   url(misnamed, authority),
		"missing.pem":       url(host, s.Path("missing.pem")),
	} {
		result := s.serve(nil, "metadata", s.network.Host(), "--postgres-url", url).Wait()
		if result.Code == 0 || !strings.Contains(result.Stderr, reason) || strings.Contains(result.Stderr, "waiting") {
			t.Errorf("want a failure at once, with %q, got %v", reason, result)
		}
	}
}

func TestANameWithSeveralAddresses(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	metadata := []string{s.network.Host(), s.network.Host(), s.network.Host()}
	names := fmt.Sprintf("%s nodes.test\n%s nodes.test\n%s metadata.test\n%s metadata.test\n", s.hosts[0], s.hosts[1], metadata[0], metadata[1])
	mounts := []string{"--ro-bind", s.Write("hosts", names), "/etc/hosts", "--ro-bind", s.Write("nsswitch", "hosts: files\n"), "/etc/nsswitch.conf"}
	s.Env["SPINDLE_ORCHESTRATOR"], s.Env["SPINDLE_METADATA"] = "nodes.test"+clusterPort, "metadata.test"+servicePort
	s.Env["SPINDLE_POSTGRES_URL"] = postgresFor(t, s.User)

	// Nothing listens at either name's first address.
	replica := s.serve(nil, "metadata", metadata[1])
	s.serve(mounts, "sampler", s.network.Host())
	s.executor("only", mounts...)
	_, api := s.orchestrator(1, mounts...)
	api.create("{}").prints("echo found", "found")

	// A rollout gives the name an address that it did not have.
	s.serve(nil, "metadata", metadata[2])
	s.Write("hosts", strings.Replace(names, metadata[0], metadata[2], 1))
	replica.Signal(syscall.SIGKILL)
	replica.Wait()
	eventually(t, "the new replica to be used", func() bool { code, _ := api.try("GET", "/v1/facts", ""); return code == http.StatusOK })
}
