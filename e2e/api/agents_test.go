package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (c caller) agents() spindlev1.AgentServiceClient { return spindlev1.NewAgentServiceClient(c.conn) }

func (c caller) putAgent(name string, spec *spindlev1.AgentSpec) (*spindlev1.Agent, error) {
	return c.agents().PutAgent(c.tb.Context(), &spindlev1.PutAgentRequest{Name: name, Spec: spec})
}

func (c caller) putPolicy(policy *spindlev1.Policy) error {
	return second(spindlev1.NewConfigurationServiceClient(c.conn).PutConfiguration(c.tb.Context(), &spindlev1.PutConfigurationRequest{Policy: policy}))
}

func briefed(instructions string) *spindlev1.AgentSpec {
	return &spindlev1.AgentSpec{Description: instructions, Settings: &spindlev1.Settings{DeveloperInstructions: instructions}}
}

func TestAgentsHaveVersionsThatNeverChange(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	for _, put := range []struct {
		name, text string
		want       int64
	}{{"b", "one", 1}, {"b", "one", 1}, {"b", "two", 2}, {"b", "one", 3}, {"a", "nul\x00", 1}} {
		equal(t, "the version", must(c.putAgent(put.name, briefed(put.text)))(t).GetVersion(), put.want)
	}
	pages := func(path string) (listed []string) {
		for token, more := "", true; more; more = token != "" {
			_, body := c.rest("GET", path+"?page_size=1&page_token="+token, "")
			listed = append(listed, gjson.Get(body, "agents.0.name").Str+gjson.Get(body, "agents.0.version").Str)
			token = gjson.Get(body, "next_page_token").Str
		}
		return listed
	}
	equal(t, "agents", pages("/v1/agents"), []string{"a1", "b3"})
	equal(t, "versions", pages("/v1/agents/b/versions"), []string{"b3", "b2", "b1"})
	_, body := c.rest("GET", "/v1/agents/b?version=2", "")
	equal(t, "version 2", gjson.Get(body, "spec.settings.developer_instructions").Str, "two")

	for range 2 {
		code, _ := c.rest("DELETE", "/v1/agents/b", "", "Idempotency-Key", "delete")
		equal(t, "a delete and its repeat", code, 200)
		_, body = c.rest("PUT", "/v1/agents/b", `{"spec":{}}`, "Idempotency-Key", "put")
		equal(t, "the version after a delete", gjson.Get(body, "version").Str, "4")
	}
	equal(t, "versions", pages("/v1/agents/b/versions"), []string{"b4"})
	wantCode(t, second(c.agents().DeleteAgent(t.Context(), &spindlev1.DeleteAgentRequest{Name: "c"})), codes.NotFound, "agent c")

	putAt := func(version int, model string) (int, string) {
		return c.rest("PUT", "/v1/configuration", fmt.Sprintf(`{"expected_version":%d,"policy":{"settings":{"model":%q}}}`, version, model))
	}
	for _, put := range []struct {
		expected    int
		model, want string
	}{{0, "x", `"version":"1"`}, {0, "x", `"version":"1"`}, {0, "y", "at version 1, not 0"}, {1, "y", `"version":"2"`}} {
		_, body := putAt(put.expected, put.model)
		contains(t, strings.ReplaceAll(body, `: "`, `:"`), put.want)
	}
	_, body = c.tenant().rest("GET", "/v1/configuration", "")
	equal(t, "a neighbour's version", gjson.Get(body, "version").Str, "0")
}

func TestAThreadKeepsItsAgentsVersionUntilItIsMoved(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	first := briefed("RULE-ONE")
	first.Environment = &spindlev1.EnvironmentSpec{Env: map[string]string{"TEAM": "blue"}}
	must(c.putAgent("fixer", first))(t)
	thread := c.create(&spindlev1.CreateThreadRequest{Agent: &spindlev1.AgentChoice{Name: "fixer"}})
	must(c.putAgent("fixer", briefed("RULE-TWO")))(t)
	contains(t, thread.ask("echo $TEAM").GetAnswer(), "blue")
	contains(t, shown(c.lastRequest()), "RULE-ONE")
	equal(t, "the agent in the metadata", metadataOf(c.lastRequest()).Get("agent_name").Str, "fixer")
	fork := chat{c.caller, must(c.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: thread.id}))(t).GetId()}

	moved := must(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Agent: &spindlev1.AgentChoice{Name: "fixer"}}))(t)
	equal(t, "the version", moved.GetAgent().GetVersion(), 2)
	thread.ask("true")
	contains(t, shown(c.lastRequest()), "RULE-TWO")

	must(c.agents().DeleteAgent(t.Context(), &spindlev1.DeleteAgentRequest{Name: "fixer"}))(t)
	must(c.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: thread.id}))(t)
	c.restart(c.orchestrator)
	fork.ask("true")
	equal(t, "the fork's instructions", fork.sources("developer_instructions"), []string{"agent fixer@1: RULE-ONE"})
	wantCode(t, second(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Agent: &spindlev1.AgentChoice{Name: "fixer"}})), codes.InvalidArgument, "agent fixer not found")
}

func TestQueuedTurnsKeepAgentAndRequirementsThroughARestartWithoutMetadata(t *testing.T) {
	t.Parallel()
	hold, release := gate()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() == "wait" {
			return reply{scripted.Hold(hold), scripted.Text("done")}
		}
		return obey(r)
	})
	check(t, c.putPolicy(&spindlev1.Policy{Requirements: &spindlev1.Requirements{AllowedSandboxModes: []spindlev1.SandboxMode{readOnly}}}))
	must(c.putAgent("fixer", briefed("RULE-ONE")))(t)
	thread := c.create(&spindlev1.CreateThreadRequest{Agent: &spindlev1.AgentChoice{Name: "fixer"}})
	thread.send("wait")
	c.request(0)
	thread.submit(say("touch f"), spindlev1.IfBusy_IF_BUSY_QUEUE)
	c.metadata.stop()
	c.orchestrator.stop()
	c.orchestrator.start()
	release()
	eventually(t, "the queued turn's command", func() bool { return c.lastRequest().Step() == 1 })
	contains(t, c.lastRequest().LastOutput(), "Read-only file system")
	equal(t, "revocations", strings.Count(shown(c.lastRequest()), "no longer apply"), 0)
}

func TestBadSettingsAreRefusedWhereTheyAreGiven(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	guest := c.tenant()
	thread := guest.newThread()
	for mention, bad := range map[string]*spindlev1.Settings{
		"no profile":        {Profile: "nope"},
		"Europe/Paris":      {Timezone: "Mars/Olympus"},
		"IANA":              {Timezone: "Local"},
		"not a setting":     {Clear: []string{"permissions.nope"}},
		"reserved":          {ResponsesApiMetadata: map[string]string{"turn_id": "x"}},
		"is not configured": {ModelProvider: "nope"},
		"host_folders":      {Permissions: &spindlev1.Permissions{ReadablePaths: []string{c.allowDir}}},
	} {
		code, profiles := codes.InvalidArgument, map[string]*spindlev1.Settings{"p": bad}
		if bad.GetPermissions() != nil {
			code = codes.PermissionDenied
		}
		input := &spindlev1.Input{Text: "x", Settings: bad}
		for _, err := range []error{
			second(guest.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: bad})),
			second(guest.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Input: input})),
			second(guest.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Settings: bad})),
			second(guest.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: thread.id, Settings: bad})),
			second(guest.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: input})),
			second(guest.putAgent("a", &spindlev1.AgentSpec{Settings: bad})),
			guest.putPolicy(&spindlev1.Policy{Settings: bad}),
		} {
			wantCode(t, err, code, mention)
		}
		wantCode(t, second(guest.putAgent("a", &spindlev1.AgentSpec{Profiles: profiles})), code)
		wantCode(t, guest.putPolicy(&spindlev1.Policy{Profiles: profiles}), code)
	}
	wantCode(t, second(guest.putAgent("a", &spindlev1.AgentSpec{Environment: bound(c.folder())[0].GetCreate()})), codes.PermissionDenied)
	withPassword := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Git{Git: &spindlev1.GitSource{Url: "https://me:pw@example.invalid/r"}}} //nolint:gosec // It is made up, to be refused.
	wantCode(t, second(guest.putAgent("a", &spindlev1.AgentSpec{Environment: withPassword})), codes.InvalidArgument, "spec.environment.git.url")
}
