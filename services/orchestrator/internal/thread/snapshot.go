package thread

import (
	"crypto/sha256"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
)

// SnapshotVersion changes whenever the same events come to fold into another state.
const SnapshotVersion = 3

// Snapshot returns the state just after a compaction's step, from which a load can
// start in place of the log's beginning. It shares its parts with the state.
func (s *State) Snapshot() *storedv1.Snapshot {
	snapshot := &storedv1.Snapshot{
		Summary: s.summary, Archived: s.archived, RootId: s.RootID, SetupSha256: s.SetupSHA256, Window: int32(s.Window),
		Context: s.Context, Files: s.Files, Grants: s.consent.grants, Warnings: slices.Collect(maps.Keys(s.warned)),
		Sightings: map[string]*storedv1.Sighting{}, Projection: s.Projection.Snapshot(), Turn: s.Turn.snapshot(),
		ConfigurationSha256: s.ConfigurationSHA256, Steps: s.Steps, Model: s.Model, WindowId: s.WindowID, ApprovedPrefixes: s.consent.prefixes,
		Signals: s.signals, Mailbox: s.Mailbox, McpServers: s.McpServers, Scripts: s.Scripts.snapshot(),
	}
	for about := range s.consent.subjects {
		snapshot.ApprovedSubjects = append(snapshot.ApprovedSubjects, about[:])
	}
	for environment, sighting := range s.Sightings {
		snapshot.Sightings[environment] = &storedv1.Sighting{Generation: sighting.Generation, Seq: sighting.Seq}
	}
	for _, turn := range s.Queue {
		snapshot.Queue = append(snapshot.Queue, turn.snapshot())
	}
	return snapshot
}

// Restore gives an empty state that of a snapshot.
func (s *State) Restore(snapshot *storedv1.Snapshot) {
	s.create(snapshot.GetSummary())
	s.archived, s.RootID, s.SetupSHA256, s.Window = snapshot.GetArchived(), snapshot.GetRootId(), snapshot.GetSetupSha256(), int(snapshot.GetWindow())
	s.Files, s.Projection, s.Turn = snapshot.GetFiles(), prompt.Restore(snapshot.GetProjection()), restoreTurn(snapshot.GetTurn())
	s.ConfigurationSHA256, s.Steps, s.Model, s.WindowID = snapshot.GetConfigurationSha256(), snapshot.GetSteps(), snapshot.GetModel(), snapshot.GetWindowId()
	s.consent = consent{grants: snapshot.GetGrants(), subjects: map[[sha256.Size]byte]bool{}, prefixes: snapshot.GetApprovedPrefixes()}
	s.signals, s.Scripts, s.Beginning = snapshot.GetSignals(), restoreScripts(snapshot.GetScripts()), BeginsAfterCompaction
	s.McpServers = snapshot.GetMcpServers()
	s.setMailbox(snapshot.GetMailbox())
	maps.Copy(s.Context, snapshot.GetContext())
	for _, about := range snapshot.GetApprovedSubjects() {
		s.consent.subjects[[sha256.Size]byte(about)] = true
	}
	for _, message := range snapshot.GetWarnings() {
		s.warned[message] = true
	}
	for environment, sighting := range snapshot.GetSightings() {
		s.Sightings[environment] = Sighting{sighting.GetGeneration(), sighting.GetSeq()}
	}
	for _, turn := range snapshot.GetQueue() {
		s.Queue = append(s.Queue, restoreTurn(turn))
	}
}

func (t *Turn) snapshot() *storedv1.TurnState {
	state := &storedv1.TurnState{
		Record: t.Record, StartSeq: t.StartSeq, OutputSchema: t.OutputSchema, Pending: t.Pending, Metadata: t.Metadata,
		Waited: durationpb.New(t.Waited), Queued: durationpb.New(t.Queued), Steps: t.Steps, UsedExecutor: t.UsedExecutor,
		Answer: t.Answer, Rejections: int32(t.Rejections), Usage: t.Usage, StopReason: t.StopReason,
		Profile: t.Timing.Profile, ProfileTime: timestamppb.New(t.Timing.Time), Unseen: t.unseen, Agent: t.Agent, WantsCompaction: t.wantsCompaction,
		Overrides: t.Overrides, Grants: t.grants, StepGrants: t.StepGrants, ThreadSettings: t.ThreadSettings, MetadataBlob: t.MetadataBlob,
		ParentTurnId: t.Origin.ParentTurnID, ParentThreadId: t.Origin.ParentThreadID, RootTurnId: t.Origin.rootTurnID, RootAmbiguous: t.Origin.rootAmbiguous,
		Deferred: durationpb.New(t.Deferred), Spent: t.Spending.Spent.Proto(), Posted: t.Spending.posted.Proto(),
		Slept: durationpb.New(t.Slept), ForGoal: t.ForGoal, HookRuns: t.hookRuns,
		ApprovalReviews: t.Reviews, SpentOnErrands: t.Spending.onErrands.Proto(),
		CheckRuns: t.Checks.Runs, CutOffChecks: t.Checks.CutOff,
	}
	for _, tool := range t.tools {
		state.Tools = append(state.Tools, &storedv1.ToolTally{Name: tool.name, Calls: tool.calls, Failures: tool.failures, Duration: durationpb.New(tool.duration)})
	}
	return state
}

func restoreTurn(state *storedv1.TurnState) *Turn {
	t := &Turn{
		Reviews: state.GetApprovalReviews(),
		Record:  state.GetRecord(), StartSeq: state.GetStartSeq(), OutputSchema: state.GetOutputSchema(), Pending: state.GetPending(), Metadata: state.GetMetadata(),
		Waited: state.GetWaited().AsDuration(), Queued: state.GetQueued().AsDuration(), Steps: state.GetSteps(), UsedExecutor: state.GetUsedExecutor(),
		Answer: state.GetAnswer(), Rejections: int(state.GetRejections()), Usage: state.GetUsage(), Agent: state.GetAgent(), StopReason: state.GetStopReason(),
		Timing: Timing{Profile: state.GetProfile(), Time: state.GetProfileTime().AsTime()}, unseen: state.GetUnseen(), wantsCompaction: state.GetWantsCompaction(),
		Overrides: state.GetOverrides(), grants: state.GetGrants(), StepGrants: state.GetStepGrants(), Answers: map[string]*spindlev1.Answer{},
		ThreadSettings: state.GetThreadSettings(), MetadataBlob: state.GetMetadataBlob(),
		Origin:   Origin{state.GetParentTurnId(), state.GetParentThreadId(), state.GetRootTurnId(), state.GetRootAmbiguous()},
		Deferred: state.GetDeferred().AsDuration(), Spending: Spending{Spent: spend.FromProto(state.GetSpent()), posted: spend.FromProto(state.GetPosted()), onErrands: spend.FromProto(state.GetSpentOnErrands())},
		Slept: state.GetSlept().AsDuration(), ForGoal: state.GetForGoal(), hookRuns: state.GetHookRuns(),
		Checks: Checks{Runs: state.GetCheckRuns(), CutOff: state.GetCutOffChecks()},
	}
	for _, tool := range state.GetTools() {
		t.tools = append(t.tools, &toolUsage{name: tool.GetName(), calls: tool.GetCalls(), failures: tool.GetFailures(), duration: tool.GetDuration().AsDuration()})
	}
	return t
}
