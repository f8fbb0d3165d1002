package executor_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestADeniedHostIsRefusedInEveryModeAndPutToNobody(t *testing.T) {
	t.Parallel()
	open, denied := serve(t, files{"/": "open"}), serve(t, files{"/": "denied"})
	a, deniedHosts := start(t, reachesRegistries).agent(nil), []string{strings.TrimPrefix(denied, "http://")}
	a.reaching(serverAddress).prints("curl -fsS "+denied, "denied")
	for _, a.permissions = range []*spindlev1.Permissions{
		{AllowedHosts: []string{serverAddress}, DeniedHosts: deniedHosts},
		{SandboxMode: spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS, DeniedHosts: deniedHosts},
	} {
		a.prints("curl -fsS "+open, "open")
		a.fails("curl -fsS --proxytunnel "+denied, "403")
		if got := a.send(a.request("curl -sS " + denied)); !strings.Contains(got.text(), "denied host") || len(got.GetBlockedHosts()) > 0 {
			t.Errorf("with %v: got %v, %v", a.permissions, got.ProcessResult, got.err)
		}
	}
	a.permissions = &spindlev1.Permissions{DeniedHosts: []string{"no host"}}
	wantCode(t, a.send(a.request("true")).err, codes.InvalidArgument, "no host")
}
