package executor_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/spindle/spindle/internal/imagetest"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

const tokenValue = "tok_c0ffee5ec12e7"

// A oneSecretVault is a metadata service whose tenants all have the secret TOKEN, for one host.
type oneSecretVault struct {
	metadatav1.UnimplementedVaultServiceServer
	host string
}

func (v oneSecretVault) OpenSecrets(context.Context, *metadatav1.OpenSecretsRequest) (*metadatav1.OpenSecretsResponse, error) {
	use := &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Hosts{Hosts: &spindlev1.HostCredential{Hosts: []string{v.host}}}}
	return &metadatav1.OpenSecretsResponse{Secrets: []*metadatav1.OpenSecret{{Secret: &spindlev1.Secret{Name: "TOKEN", Use: use}, Value: tokenValue}}}, nil
}

// withSecretHost returns an executor's config, and the URL of the secret's host. That has an extra authority, and repeats a login if it is right.
func withSecretHost(t *testing.T) (config executor.Config, url string) {
	site := newServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == tokenValue {
			fmt.Fprint(w, "welcome ", tokenValue)
		}
	}))
	site.StartTLS()
	url = strings.Replace(site.URL, serverAddress, "example.com", 1)
	route, err := outbound.New(outbound.Config{ExtraCAs: []*x509.Certificate{site.Certificate()}, Resolver: atServer{}})
	check(t, err)
	listener, err := rpc.Listen(t.Context(), "127.0.0.1:0")
	check(t, err)
	server := mesh.NewServer()
	metadatav1.RegisterVaultServiceServer(server, oneSecretVault{host: strings.TrimPrefix(url, "https://")})
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Stop()
		serving.Wait()
	})
	config = reachesRegistries
	config.Outbound, config.Metadata = route, listener.Addr().String()
	return config, url
}

// atServer gives every name the address of the test's own servers.
type atServer struct{}

func (atServer) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(serverAddress)}, nil
}

// withSecrets returns the output of a command whose tenant is known to have some.
func (a agent) withSecrets(command string) string {
	request := a.reaching("**.example.com").request(command)
	request.Scope.Egress = &executorv1.Egress{SecretsRevision: 1}
	got := a.send(request)
	check(a.t, got.err)
	return got.text()
}

func TestSecretsWorkOnEachRuntimeAndInAnImage(t *testing.T) {
	t.Parallel()
	for _, runtime := range runtimes {
		t.Run(string(runtime), func(t *testing.T) {
			t.Parallel()
			config, url := withSecretHost(t)
			config.Sandboxes.Runtime = runtime
			n := start(t, config)
			for _, spec := range []*spindlev1.EnvironmentSpec{nil, inImage(t, v1.Config{}, imagetest.Programs(t, "curl")...)} {
				got := n.agent(spec).withSecrets(`echo $TOKEN; grep -rlas 'c0ffee5e[c]' /proc/[0-9]*/environ /.spindle/network; curl -sS -H "Authorization: $TOKEN" ` + url)
				if want := "spindle-secret-TOKEN-placeholder\nwelcome " + strings.Repeat("*", len(tokenValue)); got != want {
					t.Errorf("in %v: got %q, want %q", spec, got, want)
				}
			}
		})
	}
}

func TestJavaUsesTheProxyAndItsAuthorities(t *testing.T) {
	t.Parallel()
	config, url := withSecretHost(t)
	a := start(t, config).agent(nil)
	a.prints("echo ${JAVA_TOOL_OPTIONS-none}", "none")
	// The first host is the secret's, for which the proxy vouches. The second gets a tunnel.
	got := a.withSecrets(fmt.Sprintf(`cat >Get.java <<'END'
		class Get { public static void main(String[] urls) throws Exception { for (var url : urls) {
			var connection = new java.net.URL(url).openConnection();
			connection.setRequestProperty("Authorization", System.getenv("TOKEN"));
			System.out.println("[" + new String(connection.getInputStream().readAllBytes()) + "]");
		} } }
END
		java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC Get.java %s %s`, url, strings.Replace(url, "//", "//www.", 1)))
	if !strings.HasSuffix(got, "[welcome "+strings.Repeat("*", len(tokenValue))+"]\n[]\n") {
		t.Error(got)
	}
}
