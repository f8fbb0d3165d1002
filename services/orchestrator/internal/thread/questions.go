package thread

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

const (
	accept          = spindlev1.Decision_DECISION_ACCEPT
	acceptForThread = spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD
)

// consent is what people have allowed for the rest of a thread. New permissions
// or approvals in its settings revoke it, and a fork does not inherit it.
type consent struct {
	grant    *spindlev1.Permissions
	subjects map[[sha256.Size]byte]bool
}

// subject identifies what a question is about, whichever call asks it and in whatever words.
func subject(question *spindlev1.Question) [sha256.Size]byte {
	about := proto.CloneOf(question)
	about.Id, about.TurnId, about.CallId, about.Reason = "", "", "", ""
	for _, change := range about.GetPatch().GetChanges() {
		change.Diff = ""
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(about) // Its text is valid, or its commit fails.
	return sha256.Sum256(encoded)
}

// Ask puts a call's question, and fills in its ids. A call that is run again after
// a takeover gets the same ids, and its question is not put a second time.
func (l *Log) Ask(callID string, question *spindlev1.Question) {
	about := subject(question)
	question.Id = uuid.NewSHA1(uuid.NameSpaceOID, append(about[:], callID...)).String()
	question.TurnId, question.CallId = l.Turn.ID(), callID
	switch {
	case l.Turn.Answers[question.GetId()] != nil || l.pending(question.GetId()) >= 0:
	case l.consent.subjects[about]:
		l.Turn.Answers[question.GetId()] = &spindlev1.Answer{Decision: accept} // Any owner derives the same.
	default:
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_QuestionAsked{QuestionAsked: question}})
	}
}

// Answer answers a question that is pending. After an error, nothing has been added.
func (l *Log) Answer(questionID string, answer *spindlev1.Answer) error {
	i := l.pending(questionID)
	if i < 0 {
		return fault.New(fault.KindConflict, "question %s is not waiting for an answer: it has had one, or its turn is over", questionID)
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
	for _, reply := range answer.GetReplies() {
		if !slices.ContainsFunc(question.GetUserInput().GetPrompts(), func(p *spindlev1.UserPrompt) bool { return p.GetId() == reply.GetPromptId() }) {
			return fault.Invalid("replies", "the question has no prompt %q", reply.GetPromptId())
		}
	}
	return nil
}

func (l *Log) addAnswer(questionID string, answer *spindlev1.Answer) {
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_QuestionAnswered{QuestionAnswered: &spindlev1.QuestionAnswered{QuestionId: questionID, Answer: answer}}})
}

// Asking reports whether a call is waiting for an answer.
func (s *State) Asking(callID string) bool {
	return slices.ContainsFunc(s.summary.GetQuestions(), func(question *spindlev1.Question) bool { return question.GetCallId() == callID })
}

// AddResult answers a call, and withdraws whatever it was still asking.
func (l *Log) AddResult(result *spindlev1.Item) {
	for _, question := range slices.Clone(l.summary.GetQuestions()) {
		if question.GetCallId() == result.GetToolResult().GetCallId() {
			l.addAnswer(question.GetId(), &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_WITHDRAWN})
		}
	}
	l.AddItem(result)
}

func (s *State) pending(questionID string) int {
	return slices.IndexFunc(s.summary.GetQuestions(), func(question *spindlev1.Question) bool { return question.GetId() == questionID })
}

// Granted returns what people have added to the running turn's permissions so far.
// A turn whose input brought its own permissions has none of the thread's grants.
func (s *State) Granted() *spindlev1.Permissions {
	if s.Turn.overrides.GetPermissions() != nil {
		return s.Turn.grant
	}
	return permission.Join(s.consent.grant, s.Turn.grant)
}

func (s *State) asked(question *spindlev1.Question, at time.Time) {
	if len(s.summary.GetQuestions()) == 0 {
		s.Turn.waitingSince = at
	}
	s.summary.Questions = append(s.summary.Questions, question)
}

func (s *State) answered(event *spindlev1.QuestionAnswered, at time.Time) {
	i := s.pending(event.GetQuestionId())
	question, answer := s.summary.GetQuestions()[i], event.GetAnswer()
	s.summary.Questions = slices.Delete(s.summary.GetQuestions(), i, i+1)
	s.Turn.Answers[question.GetId()] = answer
	if len(s.summary.GetQuestions()) == 0 && !s.Turn.sampling {
		s.Turn.Waited += at.Sub(s.Turn.waitingSince)
	}

	grant := question.GetGrant()
	if answer.GetGrant() != nil {
		grant = answer.GetGrant()
	}
	isRequest, isForHosts := question.GetPermissions() != nil, len(question.GetCommand().GetBlockedHosts()) > 0
	switch decision := answer.GetDecision(); {
	case decision == accept && isRequest:
		s.Turn.grant = permission.Join(s.Turn.grant, grant)
	case decision != acceptForThread || question.GetUserInput() != nil:
	case isRequest || isForHosts:
		s.consent.grant = permission.Join(s.consent.grant, grant)
	default:
		if s.consent.subjects == nil {
			s.consent.subjects = map[[sha256.Size]byte]bool{}
		}
		s.consent.subjects[subject(question)] = true
	}
}
