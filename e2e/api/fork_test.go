package api_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

func (c chat) fork(lastTurnID string) chat {
	c.tb.Helper()
	return chat{c.caller, must(c.threads.ForkThread(c.tb.Context(), &spindlev1.ForkThreadRequest{ThreadId: c.id, LastTurnId: lastTurnID}))(c.tb).GetId()}
}

func (c chat) remove() {
	c.tb.Helper()
	must(c.threads.DeleteThread(c.tb.Context(), &spindlev1.DeleteThreadRequest{ThreadId: c.id}))(c.tb)
}

// turnIDs reads one turn at a time, from either end, and fails unless the two agree.
func (c chat) turnIDs() []string {
	c.tb.Helper()
	var ids [2][]string
	for i, newestFirst := range []bool{false, true} {
		for request, first := (&spindlev1.ListTurnsRequest{ThreadId: c.id, PageSize: 1, NewestFirst: newestFirst}), true; first || request.GetPageToken() != ""; first = false {
			page := must(c.threads.ListTurns(c.tb.Context(), request))(c.tb)
			for _, turn := range page.GetTurns() {
				ids[i] = append(ids[i], turn.GetId())
			}
			request.PageToken = page.GetNextPageToken()
		}
	}
	slices.Reverse(ids[1])
	equal(c.tb, "turns read backwards", ids[1], ids[0])
	return ids[0]
}

func TestAForkSharesItsParentsPastAndOutlivesIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	parent := c.newThread()
	one := parent.run(withImage(noise(t, 8, 8)), completed).GetId()
	two := parent.ask("two").GetId()
	events := c.sql("SELECT count(*) FROM orchestrator.events")
	child := parent.fork("")
	equal(t, "events that a fork adds", c.sql("SELECT count(*) FROM orchestrator.events")-events, 1)
	three := child.ask("three").GetId()
	c.checkPrompts()
	equal(t, "cache key", c.lastRequest().Field("prompt_cache_key").String(), parent.id)
	unseen := parent.ask("the parent goes on").GetId()
	grandchild, early := child.fork(""), child.fork(one)
	wantCode(t, second(c.threads.GetTurn(t.Context(), &spindlev1.GetTurnRequest{ThreadId: child.id, TurnId: unseen})), codes.NotFound)

	parent.remove()
	child.remove()
	c.restart(c.orchestrator)
	four := grandchild.ask("four").GetId()
	equal(t, "images", len(imagesIn(c.lastRequest())), 1)
	equal(t, "history", grandchild.userTexts(), []string{"look", "two", "three", "four"})
	equal(t, "turns", grandchild.turnIDs(), []string{one, two, three, four})
	equal(t, "events", int64(len(stored(t, 0, grandchild.follow(0, nil)))), grandchild.get().GetLastSeq())
	ofTurn := must(c.threads.ListItems(t.Context(), &spindlev1.ListItemsRequest{ThreadId: grandchild.id, TurnId: two, NewestFirst: true}))(t)
	equal(t, "items of an inherited turn", len(ofTurn.GetItems()), 2)
	equal(t, "the early fork's turns", early.turnIDs(), []string{one})

	grandchild.remove()
	equal(t, "events that the last fork keeps", c.sql("SELECT count(*) FROM orchestrator.events"), early.get().GetLastSeq())
	early.remove()
	equal(t, "rows left", c.sql("SELECT (SELECT count(*) FROM orchestrator.events) + (SELECT count(*) FROM orchestrator.turns) + (SELECT count(*) FROM orchestrator.blobs)"), 0)
}

func TestAForkHasItsOwnFilesAndNoneOfARunningTurn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	parent := c.newThread()
	equal(t, "turns of a fork of nothing", parent.fork("").turnIDs(), nil)
	first := parent.run(&spindlev1.Input{Text: "echo parent > f #", Parts: []*spindlev1.Part{
		{Kind: &spindlev1.Part_File{File: &spindlev1.Attachment{Name: "note", Data: []byte("attached\n")}}},
	}}, completed)
	running := parent.send("sleep 600")
	parent.interrupt(parent.submit(say("withdrawn"), spindlev1.IfBusy_IF_BUSY_QUEUE).GetTurnId())
	wantCode(t, second(c.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: parent.id, LastTurnId: running})), codes.InvalidArgument, "last_turn_id")

	child := parent.fork("")
	equal(t, "turns", child.turnIDs(), []string{first.GetId()})
	contains(t, child.ask("cat f /inputs/*/note; echo child > f").GetAnswer(), "Output:\nparent\nattached\n")
	parent.interrupt(running)
	contains(t, parent.ask("cat f").GetAnswer(), "Output:\nparent\n")
}

func TestAnEphemeralThreadIsUnlistedAndExpires(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo, options{orchestrator: func(config *orchestrator.Config) { config.EphemeralLifetime = 2 * time.Second }})
	kept := c.create(&spindlev1.CreateThreadRequest{Name: "kept", NoEnvironment: true})
	thread := c.create(&spindlev1.CreateThreadRequest{Name: "fleeting", Ephemeral: true, NoEnvironment: true, Input: say("hello")})
	equal(t, "threads", c.listNames(&spindlev1.ListThreadsRequest{}), []string{"kept"})
	eventually(t, "the thread to expire", func() bool { code, _ := c.rest("GET", "/v1/threads/"+thread.id, ""); return code == 404 })
	kept.ask("still here")
}

func TestThreadsAreFoundByTextAndOrderedByUse(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	var threads []chat
	for _, name := range []string{"Älpha", "beta", "gamma"} {
		threads = append(threads, c.create(&spindlev1.CreateThreadRequest{Name: name, NoEnvironment: true, Labels: map[string]string{"name": name}}))
	}
	threads[1].ask("about 100% of älpha")
	equal(t, "by use", c.listNames(&spindlev1.ListThreadsRequest{ByUpdateTime: true}), []string{"beta", "gamma", "Älpha"})
	equal(t, "by use and label", c.listNames(&spindlev1.ListThreadsRequest{ByUpdateTime: true, Label: []string{"name=gamma"}}), []string{"gamma"})
	equal(t, "found", c.listNames(&spindlev1.ListThreadsRequest{Search: "ÄLPH"}), []string{"beta", "Älpha"})
	equal(t, "found by a wildcard's character", c.listNames(&spindlev1.ListThreadsRequest{Search: "%"}), []string{"beta"})
}
