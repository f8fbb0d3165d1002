package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	extraction, consolidation = "memory_extraction", "memory_consolidation"
	// pastedKey is in two parts, so that no scanner takes it for a real one.
	pastedKey = "ghp_" + "0123456789abcdefghijklmnopqrstuvwxyz"
)

func jobOf(r *scripted.Request) string { return r.Header.Get("X-Openai-Subagent") }

// remembering is a model whose notes are the user's words and a key, and that otherwise makes the call which a message spells out.
func remembering(r *scripted.Request) reply {
	joined := func(path string) string {
		var texts []string
		for _, text := range gjson.Get(r.Input()[0].Text, path).Array() {
			texts = append(texts, text.Str)
		}
		return strings.Join(texts, "\n")
	}
	answer := func(a, first, b, last string) reply {
		return reply{scripted.Text(fmt.Sprintf("{%q: %q, %q: %q}", a, first, b, last))}
	}
	tool, arguments, _ := strings.Cut(r.UserText(), " ")
	switch {
	case jobOf(r) == extraction:
		return answer("rollout_summary", "A thread.", "raw_memory", joined(`#(from=="user")#.text`)+" "+pastedKey)
	case jobOf(r) == consolidation:
		return answer("handbook", "Handbook: "+joined("#.text"), "summary", "Summary: "+joined("#.text")+strings.Repeat(".", 20_000))
	case strings.HasPrefix(arguments, "{") && r.Step() == 0:
		return reply{scripted.CallIn("memories", tool, arguments)}
	}
	return reply{scripted.Text("Heard " + r.LastOutput())}
}

func withMemories(chosen *spindlev1.MemorySettings) *spindlev1.Settings {
	return &spindlev1.Settings{Features: &spindlev1.Features{Memories: new(true)}, Memories: chosen}
}

func (c caller) memories() spindlev1.MemoryServiceClient {
	return spindlev1.NewMemoryServiceClient(c.conn)
}

func (c caller) remembered(kind string) []*spindlev1.Memory {
	all := must(c.memories().ListMemories(c.tb.Context(), &spindlev1.ListMemoriesRequest{}))(c.tb).GetMemories()
	all = slices.DeleteFunc(all, func(m *spindlev1.Memory) bool { return !strings.HasSuffix(m.GetKind().String(), kind) })
	for i, listed := range all {
		if whole, err := c.memories().GetMemory(c.tb.Context(), &spindlev1.GetMemoryRequest{MemoryId: listed.GetId()}); err == nil { // A merge may have replaced it.
			all[i] = whole
		}
	}
	return all
}

func (c caller) awaitSummary(of string) (text string) {
	eventually(c.tb, "a summary of "+of, func() bool {
		for _, summary := range c.remembered("SUMMARY") {
			text = summary.GetText()
		}
		return strings.Contains(text, of)
	})
	return text
}

func TestAnAgentRemembersItsThreadsAndForgetsOnRequest(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, remembering, options{nodes: 2})
	owner, neighbour := c.team(nil), c.team(nil)
	atOnce, onlyUse := withMemories(&spindlev1.MemorySettings{MinRolloutIdleHours: new(0.0)}), withMemories(&spindlev1.MemorySettings{GenerateMemories: new(false)})
	for _, team := range []team{owner, neighbour} {
		must(team.putAgent("builder", &spindlev1.AgentSpec{}))(t)
	}
	builder := func(team team, settings *spindlev1.Settings) chat {
		return team.create(&spindlev1.CreateThreadRequest{NoEnvironment: true, Agent: &spindlev1.AgentChoice{Name: "builder"}, Settings: settings})
	}
	jobs := func(kind string) []*scripted.Request {
		return slices.DeleteFunc(c.requests.Requests(), func(r *scripted.Request) bool { return jobOf(r) != kind })
	}
	told := func(thread chat) string {
		thread.ask("hello")
		for _, item := range thread.items() {
			if item.GetContextMessage().GetKind() == "memories" {
				return item.GetContextMessage().GetText()
			}
		}
		return ""
	}

	// Only the turns that ask for it are read, and those only once their thread has rested.
	resting := builder(owner, withMemories(nil))
	resting.ask("not yet")
	owner.create(&spindlev1.CreateThreadRequest{NoEnvironment: true, Ephemeral: true, Settings: atOnce}).ask("ephemeral")
	first := builder(owner, nil)
	first.ask("off the record")
	first.await(first.submit(&spindlev1.Input{Text: "Build with just. My key is " + pastedKey, Settings: atOnce}, 0).GetTurnId(), completed)
	equal(t, "the summary's size", len(owner.awaitSummary("Build with just")), 10_000)
	note := owner.remembered("NOTE")[0]
	equal(t, "the note", []string{note.GetAgent(), note.GetThreadId(), note.GetText()}, []string{"builder", first.id, "Build with just. My key is [REDACTED] [REDACTED]"})
	equal(t, "the requests of two nodes", []int{len(jobs(extraction)), len(jobs(consolidation))}, []int{1, 1})
	if body := string(jobs(extraction)[0].Body); strings.Contains(body, pastedKey) || strings.Contains(body, "off the record") {
		t.Errorf("the extraction was shown %s", body)
	}
	threads := resting.budget().GetSpent().GetTokens() + first.budget().GetSpent().GetTokens()
	if jobTokens := int64(jobs(extraction)[0].Tokens() + jobs(consolidation)[0].Tokens()); owner.usage().GetBudget().GetSpent().GetTokens() < threads+jobTokens {
		t.Errorf("the tenant has not paid for %d tokens of jobs: %v", jobTokens, owner.usage())
	}

	later := builder(owner, onlyUse)
	contains(t, told(later), "<agent_memories>", "Summary: Build with just")
	contains(t, later.ask(`list {}`).GetAnswer(), "Handbook", note.GetId())
	contains(t, later.ask(`search {"query": "JUST build"}`).GetAnswer(), "Handbook: Build", note.GetId())
	read := fmt.Sprintf(`read {"id": %q}`, note.GetId())
	contains(t, later.ask(read).GetAnswer(), note.GetText())
	for _, other := range []chat{owner.talk(onlyUse), builder(neighbour, onlyUse)} {
		equal(t, "what another is told", told(other), "")
		contains(t, other.ask(read).GetAnswer(), "no memory with that id")
	}
	equal(t, "what is told by default", told(builder(owner, nil)), "")

	// A deleted note leaves no trace in what is merged next.
	adding := builder(owner, withMemories(&spindlev1.MemorySettings{MaxRawMemoriesForConsolidation: 2}))
	adding.ask(`add_ad_hoc_note {"note": "Tabs, always."}`)
	must(owner.memories().DeleteMemory(t.Context(), &spindlev1.DeleteMemoryRequest{MemoryId: note.GetId()}))(t)
	wantCode(t, second(owner.memories().GetMemory(t.Context(), &spindlev1.GetMemoryRequest{MemoryId: note.GetId()})), codes.NotFound)
	owner.awaitSummary("Tabs, always.")
	if all := fmt.Sprint(owner.remembered("")); strings.Contains(all, "just") {
		t.Errorf("a deleted note is in %.500s", all)
	}
	contains(t, adding.ask(fmt.Sprintf(`add_ad_hoc_note {"note": %q}`, strings.Repeat("x", 8<<10+1))).GetAnswer(), "1 to 8192 bytes")
	adding.ask(`add_ad_hoc_note {"note": "Second."}`)
	adding.ask(`add_ad_hoc_note {"note": "Third."}`)
	notes := owner.remembered("NOTE")
	equal(t, "the notes that are kept", fmt.Sprint(len(notes), notes[len(notes)-1].GetText()), "2Second.")

	equal(t, "what a reset deletes", must(owner.memories().ResetMemories(t.Context(), &spindlev1.ResetMemoriesRequest{Agent: "builder"}))(t).GetDeleted(), 4)
	equal(t, "the jobs that are left", c.sql("SELECT count(*) FROM orchestrator.memory_jobs"), 0)
	later.ask("again")
	contains(t, string(c.lastRequest().Body), "have been withdrawn")
}

func TestAMemoryJobOutlivesItsNodeAndNotItsTenant(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, func(r *scripted.Request) reply {
		if jobOf(r) == extraction && strings.Contains(r.Input()[0].Text, "fail") {
			return reply{scripted.Text("no JSON")}
		} else if jobOf(r) == extraction {
			return append(reply{scripted.Hold(held)}, remembering(r)...)
		}
		return remembering(r)
	}, options{orchestrator: shortLease})
	owner, atOnce := c.team(nil), withMemories(&spindlev1.MemorySettings{MinRolloutIdleHours: new(0.0)})
	owner.talk(atOnce).ask("Use make.")
	c.request(1)
	c.orchestrator.crash()
	c.orchestrator.start()
	release()
	c.awaitReady()
	owner.talk(atOnce).ask("fail")
	owner.awaitSummary("Use make.")
	eventually(t, "a job that failed to be put off", func() bool {
		return c.sql("SELECT count(*) FROM orchestrator.memory_jobs WHERE failures = 1 AND due_at > now() + interval '50 minutes'") == 1
	})
	equal(t, "the notes", len(owner.remembered("NOTE")), 1)

	// A job that waits is dropped if memories are forbidden meanwhile.
	wary := c.team(nil)
	rested := wary.talk(withMemories(nil))
	rested.ask("confidential")
	check(t, wary.putPolicy(&spindlev1.Policy{Requirements: &spindlev1.Requirements{Features: &spindlev1.RequiredFeatures{Memories: new(false)}}}))
	const hasten = "WITH due AS (UPDATE orchestrator.memory_jobs SET due_at = now() WHERE thread_id = $1 RETURNING 1) SELECT count(*) FROM due"
	equal(t, "its jobs", c.sql(hasten, rested.id), 1)
	eventually(t, "that job to go", func() bool { return c.sql(hasten, rested.id) == 0 })
	equal(t, "its notes", len(wary.remembered("NOTE")), 0)

	must(c.tenants().DeleteTenant(t.Context(), &spindlev1.DeleteTenantRequest{Tenant: owner.name}))(t)
	eventually(t, "the memories to go", func() bool {
		return c.sql("SELECT (SELECT count(*) FROM orchestrator.memories) + (SELECT count(*) FROM orchestrator.memory_jobs)") == 0
	})
}
