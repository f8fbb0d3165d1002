package view

import (
	"html/template"
	"strconv"

	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Layout is what is around every page.
type Layout struct {
	Section, Title string
	// Identity is nil for a stranger.
	Identity *spindlev1.Identity
	Body     template.HTML
}

// A Problem is an error for people.
type Problem struct{ Title, Cause, Next string }

func (p Problem) String() string { return p.Cause + " " + p.Next }

// SignIn is the page for strangers.
type SignIn struct {
	Next string
	// Provider is its host, if there is one.
	Provider string
	Problem  Problem
}

// Threads is a page of a search. Address is its own, and Older the next one's.
type Threads struct {
	Query, State, Label string
	Threads             []*spindlev1.Thread
	Address, Older      string
}

// NewThread is the form that starts one.
type NewThread struct {
	Agent  string
	Agents []*spindlev1.Agent
	Models []*spindlev1.Model
}

// Inbox is a page of the threads that wait for an answer.
type Inbox struct {
	Threads       []*spindlev1.Thread
	Address, More string
}

// Count says how many questions there are, if any.
func (i Inbox) Count() string {
	count := 0
	for _, thread := range i.Threads {
		count += len(thread.GetQuestions())
	}
	if count == 0 {
		return ""
	} else if i.More != "" {
		return strconv.Itoa(count) + "+"
	}
	return strconv.Itoa(count)
}

type question struct {
	*spindlev1.Question
	ThreadID string
}

func questionOf(thread *spindlev1.Thread, asked *spindlev1.Question) question {
	return question{asked, thread.GetId()}
}

// stateOf tells a thread that waits for a person from one that works.
func stateOf(thread *spindlev1.Thread) string {
	if len(thread.GetQuestions()) > 0 {
		return "asking"
	}
	return enum.Words(thread.GetState())
}

// Agents is a tenant's agents and its budget.
type Agents struct {
	Usage  *spindlev1.TenantUsage
	Agents []*spindlev1.Agent
	More   string
	// Recent has what each has done in the last 30 days, by its name.
	Recent map[string]*spindlev1.Measures
}

// Agent is one version of one, and a page of all its versions.
type Agent struct {
	*spindlev1.Agent
	// File is as `spindle agent get` prints it.
	File     string
	Versions []*spindlev1.Agent
	Older    string
}

// A Meter is a use and its limit, which is zero for none.
type Meter struct {
	Label       string
	Used, Limit int64
	show        func(int64) string
}

// Text shows an amount in the meter's unit.
func (m Meter) Text(amount int64) string { return m.show(amount) }

// Tight reports whether nine tenths are used.
func (m Meter) Tight() bool { return m.Limit > 0 && float64(m.Used) >= 0.9*float64(m.Limit) }

func metersOf(budget *spindlev1.BudgetUsage) []Meter {
	return []Meter{
		{"Spend", budget.GetSpent().GetNanoUsd(), budget.GetLimit().GetNanoUsd(), wording.Dollars},
		{"Tokens", budget.GetSpent().GetTokens(), budget.GetLimit().GetTokens(), wording.Count},
	}
}

// Quotas returns the meters that are not of the budget.
func (a Agents) Quotas() []Meter {
	quotas := a.Usage.GetQuotas()
	return []Meter{
		{"Running turns", a.Usage.GetRunningTurns(), int64(quotas.GetRunningTurns()), wording.Count},
		{"Queued turns", a.Usage.GetQueuedTurns(), int64(quotas.GetQueuedTurns()), wording.Count},
		{"Sandboxes", a.Usage.GetSandboxes(), int64(quotas.GetSandboxes()), wording.Count},
		{"Storage", a.Usage.GetStorageBytes(), quotas.GetStorageBytes(), wording.Size},
	}
}
