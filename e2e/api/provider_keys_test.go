package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler"
)

// tellCredentials answers with what let the request in.
func tellCredentials(r *scripted.Request) reply {
	return reply{scripted.Text(fmt.Sprint(r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"), r.Header.Get("Openai-Organization"), " socket:", r.Frame != nil))}
}

func withOperatorsKey(with options) options {
	reach := with.sampler
	with.provider = func(p *config.Provider) {
		p.EnvKey, p.HTTPHeaders, p.WebSockets = "KEY", map[string]string{"OpenAI-Organization": "+org"}, true
	}
	with.sampler = func(c *sampler.Config) {
		*c = changed(*c, reach)
		c.Getenv = func(string) string { return "operators-key" }
	}
	return with
}

func TestATenantsKeyReplacesTheOperatorsForItAlone(t *testing.T) {
	t.Parallel()
	const operators = "Bearer operators-key+org socket:true"
	c := newCluster(t, tellCredentials, withOperatorsKey(options{}))
	team := c.team(nil)
	thread, strangers := team.newThread(), c.tenant().newThread()
	equal(t, "before", thread.ask("1").GetAnswer(), operators)
	for _, key := range []string{"first-key", "second-key"} {
		team.putSecret("KEY", key, forProvider("test", nil))
		equal(t, "with a key", thread.ask("2").GetAnswer(), "Bearer "+key+" socket:true")
		equal(t, "another tenant", strangers.ask("2").GetAnswer(), operators)
	}
	wantCode(t, team.tryPutSecret("ANOTHER", "a-key", forProvider("test", nil)), codes.AlreadyExists, "KEY")
	wantCode(t, team.tryPutSecret("TYPO", "a-key", forProvider("tset", nil)), codes.InvalidArgument, `"test"`)

	// Neither an outage nor a lost key lets the operator's stand in.
	c.metadata.stop()
	equal(t, "in an outage", thread.ask("3").GetAnswer(), "Bearer second-key socket:true")
	c.restart(c.sampler)
	equal(t, "another tenant, in an outage", strangers.ask("3").GetAnswer(), operators)
	sent := len(c.requests.Requests())
	turnID := thread.send("4")
	thread.follow(0, func(e *spindlev1.Event) bool { return strings.Contains(e.String(), "secrets cannot be fetched") })
	c.encryptionKey = "another key - of thirty-two characters or more"
	c.metadata.start()
	thread.await(turnID, failed)
	eventually(t, "the lost key to be named", func() bool {
		return strings.Contains(thread.await(thread.send("5"), failed).GetError().GetMessage(), "KEY cannot be decrypted")
	})
	equal(t, "the model's requests", len(c.requests.Requests()), sent)

	eventually(t, "the deletion", func() bool {
		return second(team.secrets().DeleteSecret(t.Context(), &spindlev1.DeleteSecretRequest{Name: "KEY"})) == nil
	})
	equal(t, "afterwards", thread.ask("6").GetAnswer(), operators)
}

func TestTheOperatorsKeyDoesNotStandInForOneThatWasJustPut(t *testing.T) {
	t.Parallel()
	c := newCluster(t, tellCredentials, withOperatorsKey(options{}))
	team := c.team(nil)
	thread := team.newThread()
	team.putSecret("OTHER", "for-a-host", forHosts(&spindlev1.HostCredential{}, "example.invalid"))
	thread.ask("1")
	team.putSecret("KEY", "own-key", forProvider("test", nil))
	c.metadata.stop()
	turnID := thread.send("2")
	thread.follow(0, func(e *spindlev1.Event) bool {
		return strings.Contains(e.String(), "provider keys") || e.GetTurnEnded().GetId() == turnID
	})
	c.metadata.start()
	equal(t, "the key", thread.await(turnID, completed).GetAnswer(), "Bearer own-key socket:true")
}

func TestAProviderOfATenantsOwn(t *testing.T) {
	t.Parallel()
	n := newIntranet(t, "")
	n.mux.Handle("/v1/", &scripted.Server{Respond: tellCredentials})
	n.mux.HandleFunc("/v1/models", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"data": [{"id": "for-%s"}]}`, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) //nolint:gosec // No browser reads it.
	})
	c := newCluster(t, tellCredentials, withOperatorsKey(n.reach(options{}, outbound.Config{})))
	team, neighbours, own := c.team(nil), c.team(insiders()), &spindlev1.OwnProvider{BaseUrl: n.url("models") + "/v1", Websockets: true}
	creation := &spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Model: "ours/gpt-5.5"}}
	wantCode(t, team.tryPutSecret("KEY", "a-key", forProvider("test", own)), codes.InvalidArgument, "the operator's")
	team.putSecret("KEY", "ours", forProvider("ours", own))
	thread := team.create(creation)
	contains(t, thread.await(thread.send("1"), failed).GetError().GetMessage(), "not public")
	team.allow(insiders())
	eventually(t, "the host to be opened", func() bool {
		ended := must(team.threads.GetTurn(t.Context(), &spindlev1.GetTurnRequest{ThreadId: thread.id, TurnId: thread.send("2"), Wait: durationpb.New(patience)}))(t)
		return ended.GetAnswer() == "Bearer ours socket:true"
	})

	_, unknown := neighbours.rest(http.MethodGet, "/v1/models?model_provider=ours", "")
	contains(t, unknown, "not configured")
	neighbours.putSecret("KEY", "theirs", forProvider("ours", own))
	for key, tenant := range map[string]caller{"ours": team.caller, "theirs": neighbours.caller} {
		if _, listed := tenant.rest(http.MethodGet, "/v1/models?model_provider=ours", ""); strings.Count(listed, `"name":"for-`) != 1 || !strings.Contains(listed, "for-"+key) {
			t.Errorf("%s: got %s", key, listed)
		}
	}

	// The thread's cached prompt is in the first format.
	team.putSecret("KEY", "", forProvider("ours", &spindlev1.OwnProvider{BaseUrl: own.GetBaseUrl(), WireApi: "chat", ContextWindows: map[string]int64{"gpt-5.5": 50_000}}))
	equal(t, "with no key", thread.ask("3").GetAnswer(), " socket:false")
}
