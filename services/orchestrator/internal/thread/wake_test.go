package thread_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A vigil is one turn that waits again and again, among signals, mail, steers and changes of owner.
type vigil struct {
	log    *thread.Log
	now    time.Time
	events []*spindlev1.Event
	// open is the wait of the nth call, as it was asked for.
	open *spindlev1.Wait
	nth  int
	// kept has the signals that should be, and mailed counts the letters.
	kept   map[string]string
	mailed int
}

var signalNames = rapid.SampledFrom([]string{"a", "b"})

func (v *vigil) clock() time.Time { return v.now }

func (v *vigil) wait(t *rapid.T) {
	if v.open == nil {
		v.nth++
		v.open = &spindlev1.Wait{Subject: &spindlev1.Wait_Signal{Signal: signalNames.Draw(t, "name")}}
		if rapid.Bool().Draw(t, "for mail") {
			v.open.Subject = &spindlev1.Wait_Mail{Mail: &spindlev1.NewMail{}}
		}
	}
	asked := proto.CloneOf(v.open)
	asked.EndTime = timestamppb.New(v.now.Add(time.Minute))
	if logged := v.log.BeginWait(fmt.Sprint(v.nth), 1, asked); v.open.GetId() == "" {
		v.open = logged
	} else if !proto.Equal(logged, v.open) {
		t.Fatalf("a call that is run again has the wait %v, and had %v", logged, v.open)
	}
	v.log.Suspend(nil, []string{v.open.GetId()})
}

func (v *vigil) signal(t *rapid.T) {
	signal := &spindlev1.Signal{Name: signalNames.Draw(t, "name"), Text: fmt.Sprint(v.log.LastSeq())}
	v.kept[signal.GetName()] = signal.GetText()
	if woke, err := v.log.Signal(signal); err != nil || woke != (v.open.GetSignal() == signal.GetName()) {
		t.Fatalf("a signal %v to %v gave %t, %v", signal, v.open, woke, err)
	}
}

func (v *vigil) mail(*rapid.T) {
	v.mailed++
	v.log.Receive(thread.Letter{Letter: &storedv1.Letter{Kind: &storedv1.Letter_Mail{Mail: &spindlev1.Mail{Id: thread.NewID().String(), Text: "mail"}}}})
}

func (v *vigil) takeOver(*rapid.T) {
	batch, _ := v.log.Take()
	v.events, v.log = append(v.events, batch.Events...), thread.NewLog(thread.Key{}, v.clock)
	for _, event := range v.events {
		v.log.Apply(event)
	}
}

// check wants a turn parked exactly while it has no cause to wake, and then takes its next step.
func (v *vigil) check(t *rapid.T) {
	if v.open == nil {
		return
	}
	wake := v.log.Turn.Wake(v.open.GetId())
	text, signalled := v.kept[v.open.GetSignal()]
	happened := signalled || v.open.GetMail() != nil && len(v.log.Mailbox) > 0
	due := happened || len(v.log.Turn.Pending) > 0 || !v.now.Before(v.open.GetEndTime().AsTime())
	if due == (wake.Cause == 0) || due == v.log.Turn.Parked || happened != (wake.Cause == thread.WokenBySubject) || wake.Signal.GetText() != text {
		t.Fatalf("%+v, parked %t, though due is %t and the signals are %v", wake, v.log.Turn.Parked, due, v.kept)
	}
	if due {
		delete(v.kept, v.open.GetSignal())
		v.open = nil
		v.log.DeliverMail()
		v.log.Deliver(v.log.Turn.Pending...)
	}
}

func TestEveryWaitEndsOnceAndAtItsFirstCause(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		v := &vigil{now: time.Unix(0, 0), kept: map[string]string{}}
		v.log = thread.NewLog(thread.Key{}, v.clock)
		v.log.Create(&spindlev1.Thread{})
		steer := func(*rapid.T) { _, _ = v.log.Submit(thread.Submission{Input: say("x")}) }
		steer(t)
		t.Repeat(map[string]func(*rapid.T){
			"wait": v.wait, "signal": v.signal, "mail": v.mail, "steer": steer, "take over": v.takeOver, "": v.check,
			"tick": func(*rapid.T) { v.now = v.now.Add(40 * time.Second); v.log.Expire() },
		})
		v.takeOver(t)
		open, read := 0, 0
		for _, event := range v.events {
			switch {
			case event.GetWaitBegan() != nil:
				open++
			case event.GetWaitEnded() != nil:
				open--
			case event.GetItemCompleted().GetContextMessage().GetKind() == thread.MailKind:
				read++
			}
		}
		if summary := v.log.Summary(); open != len(summary.GetWaits()) || open > 1 || read+int(summary.GetUnreadMail()) != v.mailed {
			t.Fatalf("%d waits are open, and %d of %d letters are read, in %v", open, read, v.mailed, summary)
		}
	})
}

func TestAWaitIsNotRunningTime(t *testing.T) {
	t.Parallel()
	now := time.Unix(0, 0)
	log := thread.NewLog(thread.Key{}, func() time.Time { return now })
	log.Create(&spindlev1.Thread{})
	_, _ = log.Submit(thread.Submission{Input: say("x")})
	log.Deliver(log.Turn.Pending...)
	now = now.Add(time.Second)
	log.BeginWait("call", 1, &spindlev1.Wait{EndTime: timestamppb.New(now.Add(time.Hour))})
	now = now.Add(time.Hour)
	during := log.Worked(now)
	log.Expire()
	if after := log.Worked(now.Add(time.Second)); during != time.Second || after != 2*time.Second {
		t.Errorf("the turn had worked %s during its wait, and %s a second after it", during, after)
	}
}

func TestAWaitForAProcessIsWork(t *testing.T) {
	t.Parallel()
	now := time.Unix(0, 0)
	log := thread.NewLog(thread.Key{}, func() time.Time { return now })
	log.Create(&spindlev1.Thread{})
	_, _ = log.Submit(thread.Submission{Input: say("x")})
	log.Deliver(log.Turn.Pending...)
	log.BeginWait("sleep", 1, &spindlev1.Wait{EndTime: timestamppb.New(now.Add(time.Hour))})
	log.BeginWait("build", 1, &spindlev1.Wait{EndTime: timestamppb.New(now.Add(time.Minute)), Subject: &spindlev1.Wait_Process{Process: &spindlev1.ProcessExit{}}})
	now = now.Add(time.Minute)
	log.Expire()
	if later := now.Add(time.Minute); log.Worked(later) != time.Minute || log.Ran(later) != 2*time.Minute {
		t.Errorf("the turn has worked %s of %s", log.Worked(later), log.Ran(later))
	}
}
