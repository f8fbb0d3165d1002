package api_test

import (
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestWhatTheHostTellsAThread(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if strings.HasPrefix(r.UserText(), "clock/") {
			return callEach(r)
		}
		return done
	})

	t.Run("the time", func(t *testing.T) {
		thread, _ := c.serving(t, &spindlev1.Settings{CurrentTime: "2031-05-06T22:00:00Z", Timezone: "Asia/Tokyo", Features: &spindlev1.Features{ClockTool: new(true)}})
		contains(t, thread.output("clock/curr_time"), "It is 2031-05-07T07:0", "+09:00")
		contains(t, c.lastEnclosed("current_time"), "2031-05-07")
		thread.askWith(&spindlev1.Settings{Clear: []string{"current_time", "features"}}, "hello")
		lacks(t, c.lastEnclosed("current_time")+c.toolsOf(thread), "2031", "curr_time")
		_, err := c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{CurrentTime: "noon"}})
		wantCode(t, err, codes.InvalidArgument, "current_time", "such as")
	})

	t.Run("that it follows one that was cleared", func(t *testing.T) {
		thread, dir := c.serving(t, &spindlev1.Settings{FollowsClear: new(true), Hooks: []*spindlev1.Hook{on(hook.SessionStart, record, matching("clear|resume"))}})
		thread.ask("one")
		thread.setArchived(true)
		thread.setArchived(false)
		thread.ask("two")
		equal(t, "the sources", recorded(t, dir, "source"), []string{"clear", "resume"})
	})

	t.Run("the user's instructions", func(t *testing.T) {
		tenant := c.tenant()
		instruct := func(words string) {
			policy := &spindlev1.Policy{Settings: &spindlev1.Settings{UserInstructions: words}}
			must(spindlev1.NewConfigurationServiceClient(tenant.conn).PutConfiguration(t.Context(), &spindlev1.PutConfigurationRequest{Policy: policy}))(t)
		}
		instruct("BE-BRIEF")
		thread := tenant.newThread()
		thread.ask("one")
		contains(t, shown(c.lastRequest()), "BE-BRIEF")
		instruct("BE-KIND")
		fork := chat{thread.caller, must(tenant.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: thread.id}))(t).GetId()}
		for _, each := range []chat{thread, fork} {
			each.ask("two")
			contains(t, shown(c.lastRequest()), "BE-KIND")
		}
	})

	installation := func(thread chat) string {
		thread.ask("hello")
		request := c.lastRequest()
		id := gjson.Get(request.Header.Get("X-Codex-Turn-Metadata"), "installation_id").Str
		check(t, uuid.Validate(id))
		equal(t, "the id by itself", gjson.GetBytes(request.Body, "client_metadata.x-codex-installation-id").Str, id)
		return id
	}
	first := installation(c.newThread())
	equal(t, "whether another tenant has the same installation id", installation(c.tenant().newThread()) == first, false)
	c.restart(c.orchestrator)
	equal(t, "the id of another thread, after a restart", installation(c.newThread()), first)
}
