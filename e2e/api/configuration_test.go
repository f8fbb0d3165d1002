package api_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

// sources lists the values that layers gave a field in the thread's last step.
func (c chat) sources(field string) (told []string) {
	for _, source := range c.explain(0, "").GetConfiguration().GetSources() {
		if source.GetField() == field {
			who := strings.ToLower(strings.TrimPrefix(source.GetLayer().String(), "LAYER_")) + " " + source.GetOrigin()
			told = append(told, strings.TrimSpace(who)+": "+source.GetValue())
		}
	}
	return told
}

func underPolicy(policy *spindlev1.Policy) options {
	return options{orchestrator: func(config *orchestrator.Config) { config.Policy = policy }}
}

func writeProjectConfig(t *testing.T, dir, text string) string {
	t.Helper()
	path := filepath.Join(dir, ".codex", "config.toml")
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestEveryLayerHasItsSayInOrder(t *testing.T) {
	t.Parallel()
	zone := func(name string) *spindlev1.Settings { return &spindlev1.Settings{Timezone: "Europe/" + name} }
	c := newCluster(t, scripted.Echo, underPolicy(&spindlev1.Policy{Settings: zone("Oslo"), Profiles: map[string]*spindlev1.Settings{"p": zone("Riga")}}))
	check(t, c.putPolicy(&spindlev1.Policy{Settings: zone("Rome")}))
	must(c.putAgent("a", &spindlev1.AgentSpec{Settings: zone("Paris")}))(t)
	root := c.folder()
	check(t, os.Mkdir(filepath.Join(root, ".git"), 0o755))
	outer, inner := writeProjectConfig(t, root, "\ufefftimezone = 'Europe/Kyiv'\r\n"), writeProjectConfig(t, root+"/sub", "timezone = 'Europe/Sofia'")
	own := zone("Vaduz")
	own.Profile, own.TrustProject, own.Cwd = "p", new(true), "sub"
	thread := c.create(&spindlev1.CreateThreadRequest{Agent: &spindlev1.AgentChoice{Name: "a"}, Settings: own, Environments: bound(root)})
	thread.await(thread.submit(&spindlev1.Input{Text: "x", Settings: zone("Malta")}, 0).GetTurnId(), completed)
	equal(t, "sources", thread.sources("timezone"), []string{
		"default: UTC", "operator: Europe/Oslo", "tenant: Europe/Rome", "agent a@1: Europe/Paris", "profile p of the operator: Europe/Riga",
		"project " + outer + ": Europe/Kyiv", "project " + inner + ": Europe/Sofia", "thread: Europe/Vaduz", "turn: Europe/Malta",
	})
	contains(t, shown(c.lastRequest()), "Europe/Malta")
	files := thread.explain(0, "").GetConfiguration().GetInstructions()
	equal(t, "the first file", files[0].GetKind()+" "+files[0].GetPath(), "config "+outer)
}

func TestAProjectIsReadOnlyIfTrustedAndCanOnlyNarrow(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	dir := c.folder()
	path := writeProjectConfig(t, dir, "sandbox_mode = 'read-only'\n")
	c.threadIn(dir).ask("touch untrusted")
	thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: &spindlev1.Settings{TrustProject: new(true)}})
	thread.ask("touch trusted")
	equal(t, "the files", []bool{exists(dir, "untrusted"), exists(dir, "trusted")}, []bool{true, false})

	writeProjectConfig(t, dir, "sandbox_mode = 'danger-full-access'\nmodel_provider = 'other'\n[model_providers.other]\n")
	equal(t, "the mode", thread.ask("true").GetSettings().GetPermissions().GetSandboxMode(), workspaceWrite)
	contains(t, thread.warnings(), "can only narrow", "cannot choose a provider", path+":3: model_providers is ignored")

	writeProjectConfig(t, dir, "\n\ncwd = \"C:\\Users\"\n")
	failure := thread.await(thread.send("true"), spindlev1.TurnStatus_TURN_STATUS_FAILED).GetError()
	equal(t, "the code", failure.GetCode(), spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION)
	contains(t, failure.GetMessage(), path+":3: not valid TOML")
	writeProjectConfig(t, dir, "")
	thread.ask("true")
}

func TestRequirementsRefuseFallBackAndBoundApprovals(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{escalated("touch f")}), underPolicy(&spindlev1.Policy{
		Requirements: &spindlev1.Requirements{AllowedHosts: []string{"*.example.invalid"}, AdditionalDeveloperInstructions: "HOUSE-RULE"},
	}))
	everything := &spindlev1.Settings{Permissions: &spindlev1.Permissions{SandboxMode: fullAccess}, Approvals: onRequest}
	wantCode(t, second(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: everything})),
		codes.InvalidArgument, "settings.permissions.sandbox_mode", "the operator's requirement allowed_hosts")

	must(c.putAgent("bold", &spindlev1.AgentSpec{Settings: everything}))(t)
	thread := c.create(&spindlev1.CreateThreadRequest{Agent: &spindlev1.AgentChoice{Name: "bold"}, Settings: &spindlev1.Settings{Model: "gpt-5.4"}})
	equal(t, "the agent's mode", thread.ask("go").GetSettings().GetPermissions().GetSandboxMode(), workspaceWrite)
	equal(t, "the escalation", thread.results()[0].GetStatus(), declined)
	contains(t, shown(c.lastRequest()), "HOUSE-RULE")
	contains(t, c.lastRequest().LastOutput(), "requirement allowed_hosts")

	check(t, c.putPolicy(&spindlev1.Policy{Requirements: &spindlev1.Requirements{AllowedModels: []string{"gpt-5.5"}}}))
	equal(t, "the model under a newer requirement", thread.ask("go").GetSettings().GetModel(), "gpt-5.5")
	contains(t, thread.warnings(), `the agent bold@1 sets permissions.sandbox_mode to "danger-full-access"`, "the tenant's requirement allowed_models")
	update := func(change *spindlev1.Settings) error {
		return second(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Settings: change}))
	}
	check(t, update(&spindlev1.Settings{ReasoningEffort: "low"}))
	wantCode(t, update(&spindlev1.Settings{Model: "test/other"}), codes.InvalidArgument, "settings.model", "allowed_models")
}

func TestATenantsChangeReachesEveryNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	other := newCaller(t, c.addOrchestrator().address, operatorKey)
	model := func() string {
		_, body := other.rest("GET", "/v1/models", "")
		return gjson.Get(body, "defaults.model").Str
	}
	equal(t, "the model", model(), "gpt-5.5")
	check(t, c.putPolicy(&spindlev1.Policy{Settings: &spindlev1.Settings{Model: "gpt-5.4"}}))
	eventually(t, "the other node to see the change", func() bool { return model() == "gpt-5.4" })
}

func TestNoGrantMakesPlanModeWritable(t *testing.T) {
	t.Parallel()
	dir := ""
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() == "ask" {
			return steps(reply{scripted.Call("request_permissions", args{"permissions": args{"file_system": args{"write": []string{dir}}}})})(r)
		}
		return steps(reply{scripted.Command("touch plain")}, reply{escalated("touch escalated")}, reply{addFile("patched")})(r)
	})
	dir = c.folder()
	thread := c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: &spindlev1.Settings{Approvals: onRequest}})
	asking := thread.send("ask")
	thread.decide(acceptForThread)
	thread.await(asking, completed)

	thread.await(thread.submit(&spindlev1.Input{Text: "plan", Settings: &spindlev1.Settings{Mode: spindlev1.Mode_MODE_PLAN}}, 0).GetTurnId(), completed)
	equal(t, "the files", []bool{exists(dir, "plain"), exists(dir, "escalated"), exists(dir, "patched")}, []bool{false, false, false})
	contains(t, c.lastRequest().LastOutput(), "in plan mode the workspace is read-only")
	has := func(name string) bool {
		return slices.ContainsFunc(c.lastRequest().Tools(), func(tool scripted.Tool) bool { return tool.Name == name })
	}
	equal(t, "the tools", []bool{has("update_plan"), has("request_user_input")}, []bool{false, true})
}
