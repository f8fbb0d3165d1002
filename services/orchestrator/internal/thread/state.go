// Package thread is what a thread's log means: the state that its events fold
// into, and the decisions that add to it. It does no I/O, and the same code
// runs live and on recovery.
package thread

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

const previewBytes = 200

// A Key names a thread. Nothing finds a thread by its id alone.
type Key struct {
	Tenant uuid.UUID
	ID     uuid.UUID
	// Internal marks a thread that Spindle runs for itself. The API never sets
	// it, and so can neither find nor list one.
	Internal bool
}

// NewID returns an id that sorts after those made before it.
func NewID() uuid.UUID { return uuid.Must(uuid.NewV7()) }

// A State is the fold of a thread's events. The messages that it holds are
// shared with those events, and are never changed.
type State struct {
	// Turn is the running turn, or nil.
	Turn *Turn
	// Queue holds the turns that wait for it, in order.
	Queue      []*Turn
	Projection prompt.Projection
	// Context has the newest context message of each kind.
	Context map[string]string
	// SetupSHA256 names the setup of the newest step.
	SetupSHA256 string
	// ConfigurationSHA256 names the newest configuration that a turn has worked with.
	ConfigurationSHA256 string
	// Steps counts those of all turns, and Model is the newest one's.
	Steps int64
	Model *spindlev1.ModelName
	// RootID is the id of the thread in which this history began: its own, unless it is a fork.
	RootID string
	// Window counts compactions, and WindowID is the newest one's id, or before any the root's.
	Window   int
	WindowID string
	// Files holds every file that an input has attached.
	Files []*spindlev1.Attachment
	// FoundTools are the deferred tools that the model has searched for. The list is never changed in place.
	FoundTools []*spindlev1.ToolName
	// McpServers has how each stood last, by name. The map is never changed in place.
	McpServers map[string]*spindlev1.McpServerStatus
	// Sightings has, by environment, what the model takes its workspace to be.
	Sightings map[string]Sighting
	Scripts   Scripts
	// Beginning says how the next step is the first of a session, if it is.
	Beginning string
	// Mailbox holds the mail that is not in the history yet, oldest first.
	Mailbox []*spindlev1.Mail

	summary  *spindlev1.Thread // The one message that is the state's own.
	archived bool
	consent  consent
	warned   map[string]bool
	// signals are those that no wait has taken.
	signals []*spindlev1.Signal
	// opening is an accepted input whose turn is the next event.
	opening *spindlev1.InputAccepted
}

// Summary returns the thread as the API shows it.
func (s *State) Summary() *spindlev1.Thread { return proto.CloneOf(s.summary) }

// Limits returns those of the thread's own layer of settings, as it is now.
func (s *State) Limits() *spindlev1.Limits { return proto.CloneOf(s.summary.GetSettings().GetLimits()) }

// Fork returns where the thread was forked from, or nil.
func (s *State) Fork() *spindlev1.Fork { return s.summary.GetFork() }

// Farewell names the settings with which hooks run at the thread's end, if any do.
func (s *State) Farewell() string { return s.summary.GetFarewellSha256() }

// LastSeq returns the number of events folded in.
func (s *State) LastSeq() int64 { return s.summary.GetLastSeq() }

// Prompt returns what the model would be shown now.
func (s *State) Prompt() prompt.Prompt { return s.Projection.Prompt() }

// Apply folds in the log's next event.
func (s *State) Apply(event *spindlev1.Event) {
	s.Projection.Apply(event)
	s.Scripts.apply(event.GetItemCompleted())
	s.noteBeginning(event)
	s.applyToWorkspaces(event)
	if s.applyToThread(event) {
		s.summary.UpdateTime = event.GetTime()
	} else if s.Turn != nil && event.GetTurnId() == s.Turn.ID() {
		s.Turn.apply(event)
	}
	s.summary.LastSeq = event.GetSeq()
	switch {
	case s.archived:
		s.summary.State = spindlev1.ThreadState_THREAD_STATE_ARCHIVED
	case s.Turn != nil:
		s.summary.State = spindlev1.ThreadState_THREAD_STATE_RUNNING
	default:
		s.summary.State = spindlev1.ThreadState_THREAD_STATE_IDLE
	}
}

// applyToThread reports whether the event changes the thread as a whole.
func (s *State) applyToThread(event *spindlev1.Event) bool {
	switch kind := event.GetKind().(type) {
	case *spindlev1.Event_ThreadCreated:
		s.create(kind.ThreadCreated)
		return true
	case *spindlev1.Event_ThreadReverted:
		s.create(kind.ThreadReverted.GetThread())
		return true
	case *spindlev1.Event_ThreadUpdated:
		s.update(kind.ThreadUpdated)
		return true
	case *spindlev1.Event_TurnStarted:
		s.Turn = s.takeTurn(kind.TurnStarted)
		s.Turn.StartSeq, s.Turn.ThreadSettings, s.Turn.Agent = event.GetSeq(), s.summary.GetSettings(), s.summary.GetAgent()
		s.Turn.noteTiming(event, nil)
		s.Turn.ForGoal = s.goalIsActive()
		s.summary.LastTurnId = event.GetTurnId()
		return true
	case *spindlev1.Event_TurnEnded:
		if s.Turn.ID() == event.GetTurnId() {
			s.Turn = nil
		} else {
			s.takeTurn(kind.TurnEnded)
		}
		return true
	case *spindlev1.Event_TurnQueued:
		s.Queue = append(s.Queue, s.takeTurn(kind.TurnQueued))
	case *spindlev1.Event_InputAccepted:
		s.accept(kind.InputAccepted)
	case *spindlev1.Event_StepStarted:
		s.SetupSHA256, s.Turn.StepGrants = kind.StepStarted.GetSetupSha256(), s.Granted()
		s.Steps, s.Model = s.Steps+1, cmp.Or(kind.StepStarted.GetModel(), s.Model)
	case *spindlev1.Event_TurnConfigured:
		s.ConfigurationSHA256 = kind.TurnConfigured.GetSha256()
	case *spindlev1.Event_QuestionAsked:
		s.asked(kind.QuestionAsked, event.GetTime().AsTime())
	case *spindlev1.Event_QuestionAnswered:
		s.answered(kind.QuestionAnswered, event.GetTime().AsTime())
	case *spindlev1.Event_WaitBegan:
		s.waitBegan(kind.WaitBegan, event.GetTime().AsTime())
	case *spindlev1.Event_WaitEnded:
		s.waitEnded(kind.WaitEnded, event.GetTime().AsTime())
	case *spindlev1.Event_SignalReceived:
		s.signalled(kind.SignalReceived)
	case *spindlev1.Event_MailReceived:
		s.setMailbox(append(s.Mailbox, kind.MailReceived))
	case *spindlev1.Event_GoalUpdated:
		s.goalUpdated(kind.GoalUpdated.GetGoal())
	case *spindlev1.Event_StepCompleted:
		s.chargeGoal(kind.StepCompleted.GetUsage())
	case *spindlev1.Event_UsageReported:
		s.chargeGoal(kind.UsageReported)
	case *spindlev1.Event_ShareWait:
		s.awaitsShare(kind.ShareWait, event.GetTime().AsTime())
	case *spindlev1.Event_McpServerChanged:
		s.mcpServerChanged(kind.McpServerChanged)
	case *spindlev1.Event_Warning:
		s.warned[kind.Warning.GetMessage()] = true
	case *spindlev1.Event_ItemCompleted:
		s.findTools(kind.ItemCompleted)
		if message := kind.ItemCompleted.GetContextMessage(); message.GetKind() == MailKind {
			s.mailRead(kind.ItemCompleted.GetId())
		} else if message != nil {
			s.Context[message.GetKind()] = message.GetText()
		} else if kind.ItemCompleted.GetCompaction() != nil {
			clear(s.Context) // So the next step tells the model all of it again.
			s.Window, s.WindowID = s.Window+1, kind.ItemCompleted.GetId()
		}
	}
	return false
}

// create starts a thread or, in a log that has a past, a fork or a revert: those keep the history and nothing that was waiting.
func (s *State) create(thread *spindlev1.Thread) {
	if s.summary == nil {
		s.RootID, s.WindowID, s.Context = thread.GetId(), thread.GetId(), map[string]string{}
	}
	s.summary, s.Queue, s.archived, s.consent, s.warned = proto.CloneOf(thread), nil, false, consent{}, map[string]bool{}
	s.Sightings = map[string]Sighting{}
	s.signals = nil
	s.setMailbox(nil)
}

func (s *State) update(change *spindlev1.ThreadUpdated) {
	if change.Name != nil {
		s.summary.Name = change.GetName()
	}
	if change.FarewellSha256 != nil {
		s.summary.FarewellSha256 = change.GetFarewellSha256()
	}
	if change.Archived != nil {
		s.archived = change.GetArchived()
	}
	if change.GetAgent() != nil {
		s.summary.Agent, s.consent = change.GetAgent(), consent{}
	}
	if before, after := s.summary.GetSettings(), change.GetSettings(); after != nil {
		if !proto.Equal(before.GetPermissions(), after.GetPermissions()) || !proto.Equal(before.GetApprovals(), after.GetApprovals()) ||
			before.GetProfile() != after.GetProfile() || before.GetDefaultPermissions() != after.GetDefaultPermissions() {
			s.consent = consent{}
		}
		s.summary.Settings = after
	}
}

func (s *State) accept(input *spindlev1.InputAccepted) {
	if input.GetRoute() != spindlev1.Route_ROUTE_STEERED {
		s.opening = input
	}
	for _, part := range input.GetInput().GetParts() {
		if part.GetFile() != nil {
			s.Files = append(s.Files, part.GetFile())
		}
		if s.summary.GetPreview() == "" {
			s.summary.Preview = strings.Clone(text.Head(strings.TrimSpace(part.GetText()), previewBytes))
		}
	}
}

// takeTurn removes a turn from the queue or, if it is not there, opens it with the input just accepted.
func (s *State) takeTurn(record *spindlev1.Turn) *Turn {
	if i := s.queued(record.GetId()); i >= 0 {
		turn := s.Queue[i]
		s.Queue = slices.Delete(s.Queue, i, i+1)
		turn.Record = record
		return turn
	}
	turn := newTurn(record, s.opening)
	s.opening = nil
	return turn
}

func (s *State) queued(turnID string) int {
	return slices.IndexFunc(s.Queue, func(turn *Turn) bool { return turn.ID() == turnID })
}
