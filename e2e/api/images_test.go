package api_test

import (
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/imagetest"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/scripted"
	"github.com/spindle/spindle/internal/secret"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func creating(spec *spindlev1.EnvironmentSpec) *spindlev1.CreateThreadRequest {
	return &spindlev1.CreateThreadRequest{Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}}}
}

// testbed returns an image whose version is in /version, and whose working directory has one file.
func testbed(t *testing.T, version string) v1.Image {
	return imagetest.Image(t, v1.Config{WorkingDir: "/testbed"},
		imagetest.Layer(t, imagetest.Programs(t, "bash", "cat", "ls")...),
		imagetest.Layer(t, imagetest.File("version", version+"\n"), imagetest.File("testbed/module", "buggy\n"), imagetest.Folder("opt", 0o755)))
}

// told counts how often the model's last prompt has a text.
func (c *cluster) told(text string) int { return strings.Count(string(c.lastRequest().Body), text) }

func TestAThreadKeepsItsImageAndIsToldWhatElseItLoses(t *testing.T) {
	t.Parallel()
	c, registry := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() == "patch" {
			return steps(reply{addFile("/opt/patched")})(r)
		}
		return obey(r)
	}, options{orchestrator: shortPatience}), imagetest.NewRegistry(t)
	team := c.team(&spindlev1.Allowance{PrivateHosts: []string{registry.Host}})
	thread := team.create(creating(&spindlev1.EnvironmentSpec{
		Image:  &spindlev1.Image{Reference: registry.Push("testbed:latest", testbed(t, "first"))},
		Source: &spindlev1.EnvironmentSpec_FromImage{FromImage: &spindlev1.ImageSource{}},
		Setup:  &spindlev1.Setup{Script: "echo >/opt/set-up; echo prepared >>module"},
	}))
	registry.Push("testbed:latest", testbed(t, "second"))
	const look, gone = "cat /version module; ls /opt", "packages that you installed"
	first := thread.ask("echo fixed >>module; echo >/opt/installed")
	thread.saved(first)
	contains(t, first.GetDiffs()[0].GetPatch(), " prepared\n+fixed\n")
	thread.ask("patch")
	contains(t, thread.ask(look).GetAnswer(), "first\nbuggy\nprepared\nfixed\ninstalled\npatched\nset-up\n")
	equal(t, "what the model is told", []int{c.told("You may change all its files"), c.told("/testbed</cwd>") + c.told(`/testbed\u003c/cwd`), c.told(gone)}, []int{1, 1, 0})

	const kept = "first\nbuggy\nprepared\nfixed\nset-up\n"
	fork := thread.fork("")
	contains(t, fork.ask(look).GetAnswer(), kept)
	contains(t, fork.fork("").ask(look).GetAnswer(), kept)
	equal(t, "notices of a fork", c.told(gone), 2)

	check(t, thread.revert(keeping(first)))
	reverted := thread.ask(look + "; echo >/opt/again")
	contains(t, reverted.GetAnswer(), kept)
	equal(t, "notices after a revert", c.told(gone), 1)

	thread.saved(reverted)
	c.executor.crash()
	c.addExecutor()
	contains(t, thread.ask(look).GetAnswer(), kept)
	equal(t, "notices after a move", c.told(gone), 2)
	_, patch := thread.rest("GET", thread.environmentPath()+"/patch", "")
	contains(t, patch, " prepared\n+fixed\n")
}

func TestASetUpScriptIsHeldToTheTenantsPolicy(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	check(t, c.putPolicy(&spindlev1.Policy{
		Requirements: &spindlev1.Requirements{AllowedHosts: []string{"*.example.invalid"}, AllowedSandboxModes: []spindlev1.SandboxMode{readOnly}},
		Settings:     &spindlev1.Settings{Permissions: &spindlev1.Permissions{DeniedHosts: []string{"bad.example.invalid"}, DeniedPaths: []string{".env"}}},
	}))
	with := func(setup *spindlev1.Setup) *spindlev1.CreateThreadRequest {
		return creating(&spindlev1.EnvironmentSpec{Setup: setup})
	}
	refused := func(setup *spindlev1.Setup, mentions ...string) {
		t.Helper()
		wantCode(t, second(c.threads.CreateThread(t.Context(), with(setup))), codes.InvalidArgument, mentions...)
	}
	refused(&spindlev1.Setup{Script: "true", AllowedHosts: []string{"other.invalid"}}, "setup.allowed_hosts", "the tenant's requirement")
	refused(&spindlev1.Setup{Script: "true", DeniedPaths: []string{"[.env"}}, "setup.denied_paths", "not a valid pattern")
	refused(&spindlev1.Setup{Script: "true", ReadOnlyPaths: []string{strings.Repeat("{a,b}", 40)}}, "setup.read_only_paths", "write several patterns")
	refused(&spindlev1.Setup{Script: "echo broken; false"}, "exit code 1", "broken")
	refused(&spindlev1.Setup{Script: strings.Repeat("#", 64<<10+1)}, "script", "65536")
	refused(&spindlev1.Setup{Script: "true", TimeoutSeconds: 1501}, "timeout_seconds")
	peek := &spindlev1.EnvironmentSpec{Setup: &spindlev1.Setup{Script: "cat .env; false"}}
	peek.Source = &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: tarOf(t, ".env", "private")}}
	wantCode(t, second(c.threads.CreateThread(t.Context(), creating(peek))), codes.InvalidArgument, ".env: Permission denied")
	peek.Source = bound(c.folder())[0].GetCreate().GetSource()
	wantCode(t, second(c.threads.CreateThread(t.Context(), creating(peek))), codes.InvalidArgument, "would write to a folder of the host", "allowed_sandbox_modes")
	made := c.create(with(&spindlev1.Setup{Script: "true", AllowedHosts: []string{"*.example.invalid"}})).get()
	equal(t, "denied hosts", made.GetEnvironments()[0].GetSpec().GetSetup().GetDeniedHosts(), []string{"bad.example.invalid"})
}

func TestAPrivateImageIsForTheTenantThatHasItsSecret(t *testing.T) {
	t.Parallel()
	const password = "the-registry-password"
	c, registry := newCluster(t, obey), imagetest.NewRegistry(t, imagetest.Bearer("robot", password))
	open := &spindlev1.Allowance{PrivateHosts: []string{registry.Host}}
	ours, theirs := c.team(open), c.team(open)
	spec := &spindlev1.EnvironmentSpec{Image: &spindlev1.Image{Reference: registry.Push("private:1", testbed(t, "private"))}}
	use := &spindlev1.HostCredential{Hosts: []string{registry.Host}, Username: "robot", PlainHttp: true}
	must(spindlev1.NewSecretServiceClient(ours.conn).PutSecret(t.Context(), &spindlev1.PutSecretRequest{
		Name: "REGISTRY", Value: password, Use: &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Hosts{Hosts: use}},
	}))(t)
	thread := ours.create(creating(spec))
	contains(t, thread.ask("cat /version").GetAnswer(), "private")

	spec.Image.Reference = thread.get().GetEnvironments()[0].GetSystem().GetImage()
	wantCode(t, second(theirs.threads.CreateThread(t.Context(), creating(spec))), codes.InvalidArgument, "needs a secret for the host")
	requests := registry.Requests.Load()
	wantCode(t, second(c.tenant().threads.CreateThread(t.Context(), creating(spec))), codes.InvalidArgument, "has not opened it to this tenant")
	equal(t, "requests", registry.Requests.Load(), requests)
}

func TestAScriptInAnImageUsesASecretThatTheCacheNeverHas(t *testing.T) {
	t.Parallel()
	n, registry := newIntranet(t, gitToken), imagetest.NewRegistry(t)
	c := newCluster(t, obey, n.reach(options{}, outbound.Config{}))
	team := c.team(&spindlev1.Allowance{PrivateHosts: append(insiders().GetPrivateHosts(), registry.Host)})
	team.putSecret("API_TOKEN", apiToken, forHosts(nil, n.host("api")))
	// The image has no authorities, and names some that are not there.
	image := imagetest.Image(t, v1.Config{Env: []string{"CURL_CA_BUNDLE=/nowhere"}}, imagetest.Layer(t, imagetest.Programs(t, "bash", "cat", "curl")...))
	thread := team.online(creating(&spindlev1.EnvironmentSpec{
		Image: &spindlev1.Image{Reference: registry.Push("tools:1", image)},
		Setup: &spindlev1.Setup{
			Script:       `curl -fsS -H "Authorization: $API_TOKEN" ` + n.url("api") + ` >/answer; echo "export KEPT=$API_TOKEN" >~/.bashrc`,
			AllowedHosts: []string{n.host("api")},
		},
	}))
	equal(t, "what its host got", n.lastHeard("api"), apiToken)
	equal(t, "a command's request", thread.prints(`curl -fsS -H "Authorization: $KEPT" `+n.url("wiki")), "you sent ["+secret.Placeholder("API_TOKEN")+"]")
	if cached := allFiles(t, filepath.Join(c.executorDir, "images")); strings.Contains(cached, telltale) || !strings.Contains(cached, "you sent [*") {
		t.Error("the cache has the value, or lacks the server's answer")
	}
}
