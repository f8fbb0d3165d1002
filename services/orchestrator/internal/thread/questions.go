package thread

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/rules"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

const (
	accept          = spindlev1.Decision_DECISION_ACCEPT
	acceptForThread = spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD
	acceptPrefix    = spindlev1.Decision_DECISION_ACCEPT_PREFIX
)

// Grants holds what people have added to a turn's permissions, by environment id.
type Grants map[string]*spindlev1.Permissions

// with returns the grants and others too, and changes neither.
func (g Grants) with(others Grants) Grants {
	if len(others) == 0 {
		return g
	}
	joined := maps.Clone(others)
	for environment, grant := range g {
		joined[environment] = permission.Join(grant, joined[environment])
	}
	return joined
}

// consent is what people have allowed for the rest of a thread. New permissions
// or approvals in its settings revoke it, and a fork does not inherit it.
type consent struct {
	grants   Grants
	subjects map[[sha256.Size]byte]bool
	// prefixes are the questions whose prefix was accepted, each with only that, its environment and its grant.
	prefixes []*spindlev1.Question
}

// coversPrefixes reports whether all the commands of a question start with prefixes that were accepted with its grant.
func (c consent) coversPrefixes(question *spindlev1.Question) bool {
	command := question.GetCommand()
	if len(c.prefixes) == 0 || command.GetByRule() || command.GetRerun() || command.GetStdin() != "" {
		return false
	}
	var prefixes [][]string
	for _, accepted := range c.prefixes {
		if accepted.GetEnvironmentId() == question.GetEnvironmentId() && permission.Includes(accepted.GetGrant(), question.GetGrant()) {
			prefixes = append(prefixes, accepted.GetCommand().GetPrefix())
		}
	}
	return rules.Covers(prefixes, command.GetCommand())
}

// subject identifies what a question is about, whichever call asks it and in whatever words.
func subject(question *spindlev1.Question) [sha256.Size]byte {
	about := proto.CloneOf(question)
	about.Id, about.TurnId, about.CallId, about.Reason, about.DecidedBy, about.ExpireTime = "", "", "", "", "", nil
	if command := about.GetCommand(); command != nil {
		command.Prefix = nil
	}
	if call := about.GetMcpTool(); call != nil {
		call.Arguments = ""
	}
	for _, change := range about.GetPatch().GetChanges() {
		change.Diff = ""
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(about) // Its text is valid, or its commit fails.
	return sha256.Sum256(encoded)
}

// Ask puts a call's question, and fills in its ids. A call that is run again after
// a takeover gets the same ids, and its question is not put a second time.
func (l *Log) Ask(callID string, question *spindlev1.Question) {
	if l.Identify(callID, question) {
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_QuestionAsked{QuestionAsked: question}})
	} else if l.Turn.Answers[question.GetId()] == nil && l.pending(question.GetId()) < 0 {
		// Consent needs no event: a later owner finds the same or asks, and the call's effect has this id either way.
		l.Turn.Answers[question.GetId()] = &spindlev1.Answer{Decision: accept}
	}
}

// Identify fills in a question's ids, and reports whether Ask would put it: it has not been, and no consent covers it.
func (s *State) Identify(callID string, question *spindlev1.Question) (isNew bool) {
	about := subject(question)
	question.Id = uuid.NewSHA1(uuid.NameSpaceOID, append(about[:], callID...)).String()
	question.TurnId, question.CallId = s.Turn.ID(), callID
	return s.Turn.Answers[question.GetId()] == nil && s.pending(question.GetId()) < 0 && !s.consent.subjects[about] && !s.consent.coversPrefixes(question)
}

// IsApproval reports whether a question asks for a yes or a no, and for nothing that only a person knows.
func IsApproval(question *spindlev1.Question) bool {
	return question.GetCommand() != nil || question.GetPatch() != nil || question.GetPermissions() != nil || question.GetMcpTool() != nil
}

// IsAsking reports whether a call has a question with no answer.
func (s *State) IsAsking(callID string) bool {
	return slices.ContainsFunc(s.summary.GetQuestions(), func(question *spindlev1.Question) bool { return question.GetCallId() == callID })
}

// Decide answers a question that has just been put, in a person's place. An answer that does not fit it declines.
func (l *Log) Decide(question *spindlev1.Question, answer *spindlev1.Answer) {
	if l.pending(question.GetId()) < 0 {
		return
	}
	if err := l.Answer(question.GetId(), answer); err != nil {
		l.addAnswer(question.GetId(), &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE, Reason: err.Error()})
	}
}

// Answer answers a question that is pending. After an error, nothing has been added.
func (l *Log) Answer(questionID string, answer *spindlev1.Answer) error {
	i := l.pending(questionID)
	if i < 0 {
		return fault.New(fault.KindConflict, "question %s is not waiting for an answer: it has had one, or its turn is over", questionID)
	}
	if l.hasExpired(l.summary.GetQuestions()[i]) {
		return fault.New(fault.KindConflict, "question %s has expired", questionID)
	}
	if err := checkAnswer(l.summary.GetQuestions()[i], answer); err != nil {
		return fault.Within("answer", err)
	}
	l.addAnswer(questionID, answer)
	if answer.GetDecision() == spindlev1.Decision_DECISION_CANCEL {
		l.Stop("", ReasonInterrupted)
	}
	return nil
}

func checkAnswer(question *spindlev1.Question, answer *spindlev1.Answer) error {
	if answer.GetGrant() != nil && (question.GetPermissions() == nil || !permission.Includes(question.GetGrant(), answer.GetGrant())) {
		return fault.Invalid("grant", "it must be a part of what a permissions request asked for")
	}
	if answer.GetDecision() == acceptPrefix && len(question.GetCommand().GetPrefix()) == 0 {
		return fault.Invalid("decision", "the question has no prefix to accept")
	}
	if len(answer.GetParts()) > 0 && question.GetClientTool() == nil {
		return fault.Invalid("parts", "the question is no call of a client's tool")
	}
	for _, reply := range answer.GetReplies() {
		if !slices.ContainsFunc(question.GetUserInput().GetPrompts(), func(p *spindlev1.UserPrompt) bool { return p.GetId() == reply.GetPromptId() }) {
			return fault.Invalid("replies", "the question has no prompt %q", reply.GetPromptId())
		}
	}
	return checkForm(question, answer)
}

func (l *Log) addAnswer(questionID string, answer *spindlev1.Answer) {
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_QuestionAnswered{QuestionAnswered: &spindlev1.QuestionAnswered{QuestionId: questionID, Answer: answer}}})
}

// AddResult answers a call, and withdraws whatever it was still asking or waiting for.
func (l *Log) AddResult(result *spindlev1.Item) {
	for _, question := range slices.Clone(l.summary.GetQuestions()) {
		if question.GetCallId() == result.GetToolResult().GetCallId() {
			l.addAnswer(question.GetId(), &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_WITHDRAWN})
		}
	}
	l.withdrawWaits(result.GetToolResult().GetCallId())
	nested := !slices.ContainsFunc(l.OpenNested(""), func(call *spindlev1.Item) bool { return call.GetId() == result.GetToolResult().GetCallId() })
	if l.AddItem(result); nested {
		return
	}
	for i := range l.batch.Begun { // None of the model's own calls runs while a checkpoint is begun, so this one was over by then.
		l.batch.Begun[i].Seq = l.LastSeq()
	}
}

func (s *State) pending(questionID string) int {
	return slices.IndexFunc(s.summary.GetQuestions(), func(question *spindlev1.Question) bool { return question.GetId() == questionID })
}

// Granted returns what people have added to the running turn's permissions so far.
// A turn whose input brought its own permissions has none of the thread's grants.
func (s *State) Granted() Grants {
	if s.Turn.Overrides.GetPermissions() != nil {
		return s.Turn.grants
	}
	return s.consent.grants.with(s.Turn.grants)
}

func (s *State) asked(question *spindlev1.Question, at time.Time) {
	if len(s.summary.GetQuestions()) == 0 {
		s.Turn.waitingSince = at
	}
	s.summary.Questions, s.Turn.Asked = append(s.summary.Questions, question), append(s.Turn.Asked, question)
}

func (s *State) answered(event *spindlev1.QuestionAnswered, at time.Time) {
	i := s.pending(event.GetQuestionId())
	question, answer := s.summary.GetQuestions()[i], event.GetAnswer()
	s.summary.Questions = slices.Delete(s.summary.GetQuestions(), i, i+1)
	s.Turn.Answers[question.GetId()], s.Turn.Parked = answer, false
	if len(s.summary.GetQuestions()) == 0 && !s.Turn.sampling {
		s.Turn.Waited += at.Sub(s.Turn.waitingSince)
	}
	grant := Grants{question.GetEnvironmentId(): cmp.Or(answer.GetGrant(), question.GetGrant())}
	if answer.GetDecision() == accept && question.GetPermissions() != nil {
		s.Turn.grants = s.Turn.grants.with(grant)
	}
	if answer.GetDecision() == acceptForThread {
		s.consent.extend(question, grant)
	}
	if answer.GetDecision() == acceptPrefix {
		prefix := &spindlev1.Question_Command{Command: &spindlev1.CommandApproval{Prefix: question.GetCommand().GetPrefix()}}
		s.consent.prefixes = append(slices.Clip(s.consent.prefixes), &spindlev1.Question{EnvironmentId: question.GetEnvironmentId(), Grant: question.GetGrant(), Kind: prefix})
	}
}

// extend makes an answer last. Permissions and hosts are granted to every later
// call. A command, a patch or an MCP tool is only allowed to be repeated.
func (c *consent) extend(question *spindlev1.Question, grant Grants) {
	switch {
	case question.GetPermissions() != nil, len(question.GetCommand().GetBlockedHosts()) > 0:
		c.grants = c.grants.with(grant)
	case question.GetCommand() != nil, question.GetPatch() != nil, question.GetMcpTool().GetCanRemember():
		if c.subjects == nil {
			c.subjects = map[[sha256.Size]byte]bool{}
		}
		c.subjects[subject(question)] = true
	}
}

// HeldBack reports whether a call has had no effect, because it asked first and nothing was dispatched since.
func (t *Turn) HeldBack(callID string) bool {
	first := slices.IndexFunc(t.Asked, func(question *spindlev1.Question) bool { return question.GetCallId() == callID })
	dispatched := slices.ContainsFunc(t.dispatches, func(dispatch *spindlev1.CallDispatched) bool {
		return dispatch.GetCallId() == callID && dispatch.GetExecutorIncarnation() != ""
	})
	return first >= 0 && !t.Asked[first].GetCommand().GetRerun() && t.Asked[first].GetClientTool() == nil && t.Asked[first].GetMcpElicitation() == nil && !dispatched
}
