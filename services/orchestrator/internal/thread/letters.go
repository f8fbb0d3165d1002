package thread

import (
	"slices"

	"github.com/google/uuid"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// MailKind marks the context message that a piece of mail becomes.
const MailKind = "agent_mail"

// A Letter is how one thread changes another, which may have another writer or none.
type Letter struct {
	// ID makes it one of a kind: a thread takes in only one letter with each.
	ID uuid.UUID
	To Key
	*storedv1.Letter
}

// LetterID derives a letter's id from its occasion, such as a call, so that writing it again does not send it twice.
func LetterID(occasion string) uuid.UUID { return uuid.NewSHA1(uuid.NameSpaceURL, []byte(occasion)) }

// Send has the next commit post a letter.
func (l *Log) Send(letter Letter) { l.batch.Sent = append(l.batch.Sent, letter) }

// Receive does what a letter says, and has the next commit mark it as delivered. Deleting a thread is not up to its log.
func (l *Log) Receive(letter Letter) {
	l.batch.Received = append(l.batch.Received, letter.ID)
	if letter.GetInterrupt() {
		l.Stop("", ReasonInterrupted)
	}
	switch kind := letter.GetKind().(type) {
	case *storedv1.Letter_Mail:
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_MailReceived{MailReceived: kind.Mail}})
		l.wake()
	case *storedv1.Letter_Task:
		if _, err := l.Submit(Submission{Input: kind.Task}); err != nil {
			l.Warn("a task from " + kind.Task.GetAuthor() + " was not taken: " + err.Error())
		}
	case *storedv1.Letter_Archived:
		if kind.Archived != l.archived {
			l.Update(&spindlev1.ThreadUpdated{Archived: &kind.Archived})
		}
	case *storedv1.Letter_Exited:
		l.endWait(kind.Exited, WokenBySubject)
	}
}

// DeliverMail moves the thread's unread mail into the history.
func (l *Log) DeliverMail() {
	for _, mail := range slices.Clone(l.Mailbox) {
		message := &spindlev1.ContextMessage{Kind: MailKind, Role: spindlev1.Role_ROLE_USER, Text: mail.GetText(), StandsAlone: true}
		l.AddItem(&spindlev1.Item{Id: mail.GetId(), Kind: &spindlev1.Item_ContextMessage{ContextMessage: message}})
	}
}

// MailBytes returns the size of the unread mail.
func (s *State) MailBytes() (size int) {
	for _, mail := range s.Mailbox {
		size += len(mail.GetText())
	}
	return size
}

func (s *State) setMailbox(unread []*spindlev1.Mail) {
	s.Mailbox, s.summary.UnreadMail = unread, int32(len(unread))
}

func (s *State) mailRead(id string) {
	s.setMailbox(slices.DeleteFunc(s.Mailbox, func(mail *spindlev1.Mail) bool { return mail.GetId() == id }))
}
