package api_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
	"github.com/spindle/spindle/services/sampler"
)

// longLease rules out that a lapse, or the sweep that it paces, is what moves a thread.
func longLease(config *orchestrator.Config) { config.Lease = time.Hour }

func (c caller) awaitSamplers(state spindlev1.MemberState, want int) {
	c.tb.Helper()
	eventually(c.tb, fmt.Sprint(want, " samplers in ", state), func() bool {
		listed, _ := spindlev1.NewMemberServiceClient(c.conn).ListMembers(c.tb.Context(), &spindlev1.ListMembersRequest{})
		found := 0
		for _, m := range listed.GetMembers() {
			if m.GetRole() == spindlev1.MemberRole_MEMBER_ROLE_SAMPLER && m.GetState() == state {
				found++
			}
		}
		return found == want
	})
}

func TestAFollowerOnAnotherNodeGetsDeltasFromOwnerAfterOwner(t *testing.T) {
	t.Parallel()
	held, release := gate()
	var requests atomic.Int32
	c := newCluster(t, func(*scripted.Request) reply {
		return reply{scripted.Delta(fmt.Sprint("try ", requests.Add(1))), scripted.Hold(held), scripted.TextIn(50, strings.Repeat("é", 200))}
	})
	c.addOrchestrator()
	thread := c.newThread()
	remote := chat{newCaller(t, c.addOrchestrator().address, operatorKey), thread.id}
	remote.awaitSamplers(spindlev1.MemberState_MEMBER_STATE_SERVING, 1)
	remote.send("go") // It is forwarded.

	texts := map[string]string{}
	events := remote.follow(0, func(event *spindlev1.Event) bool {
		if delta := event.GetDelta(); delta != nil {
			equal(t, "offset", delta.GetOffset(), int64(len(texts[delta.GetItemId()])))
			texts[delta.GetItemId()] += delta.GetText()
			switch texts[delta.GetItemId()] {
			case "try 1":
				c.orchestrator.stop()
			case "try 2":
				release()
			}
		}
		return event.GetTurnEnded() != nil
	})
	contains(t, strings.Join(stored(t, 0, events), " "), "turn_suspended turn_resumed")
	items := remote.items()
	equal(t, "the deltas", texts[items[len(items)-1].GetId()], "try 2"+strings.Repeat("é", 200))
}

func TestANodeThatStopsTellsTheOthersAndTheClientMovesOn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{orchestrator: longLease})
	dir := c.folder()
	thread := c.threadIn(dir)
	successor := chat{newCaller(t, c.addOrchestrator().address, operatorKey), thread.id}
	successor.awaitSamplers(spindlev1.MemberState_MEMBER_STATE_SERVING, 1)
	api := must(client.New(c.orchestrator.address+","+successor.address, operatorKey))(t)
	defer api.Close()
	must(api.Threads.ListThreads(t.Context(), &spindlev1.ListThreadsRequest{}))(t)
	turnID := successor.send(appendAndWait)
	awaitFile(t, dir, "log")

	c.orchestrator.stop()
	letFinish(t, dir)
	contains(t, successor.await(turnID, completed).GetAnswer(), "finished")
	equal(t, "effects", readFile(t, dir, "log"), "ran\n")
	equal(t, "threads", len(must(api.Threads.ListThreads(t.Context(), &spindlev1.ListThreadsRequest{}))(t).GetThreads()), 1)
}

func TestLosingASamplerInMidStreamIsARetryOnAnother(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	c := newCluster(t, func(*scripted.Request) reply {
		if requests.Add(1) == 1 {
			return reply{scripted.Delta("so far"), scripted.Silence()}
		}
		return done
	})
	thread := c.newThread()
	turnID := thread.send("go")
	c.request(0)
	c.addSampler()
	c.sampler.stop()
	equal(t, "answer", thread.await(turnID, completed).GetAnswer(), "done")
	contains(t, strings.Join(stored(t, 0, thread.follow(0, nil)), " "), "step_retried")
}

func TestADrainingSamplerFinishesItsStreamsAndTakesNoMore(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, steps(reply{scripted.Hold(held), scripted.Text("whole")}))
	c.sampler.stop()
	draining := c.addSampler(func(config *sampler.Config) { config.DrainGrace = patience })
	thread := c.newThread()
	turnID := thread.send("go")
	c.request(0)
	go draining.stop()
	c.awaitSamplers(spindlev1.MemberState_MEMBER_STATE_DRAINING, 1)
	release()
	equal(t, "answer", thread.await(turnID, completed).GetAnswer(), "whole")
	equal(t, "model requests", len(c.requests.Requests()), 1)
	c.awaitSamplers(spindlev1.MemberState_MEMBER_STATE_STOPPED, 2)
}

func TestOnlyOperatorsSeeMembers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	eventually(t, "the executor to be listed", func() bool {
		_, listed := c.rest("GET", "/v1/members", "")
		return strings.Contains(listed, c.executor.address)
	})
	_, metrics := c.rest("GET", "/metrics", "")
	contains(t, metrics, "spindle_executor_capacity{", "spindle_executor_load{", "spindle_executor_pending_checkpoints{")
	wantCode(t, second(spindlev1.NewMemberServiceClient(c.tenant().conn).ListMembers(t.Context(), &spindlev1.ListMembersRequest{})), codes.PermissionDenied)
}
