// Package guardian has a reviewer model answer requests for approval in a person's place.
// Only a verdict that can be read, and that allows the action, approves it.
package guardian

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/errand"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/transcript"
)

const (
	kind = "guardian"
	// A turn is interrupted at so many refusals in a row, or among the reviews that it remembers.
	maxRefusalsInARow, maxRefusals = 3, 10

	inProgress = spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_IN_PROGRESS
	approved   = spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_APPROVED
	denied     = spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_DENIED
	timedOut   = spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_TIMED_OUT
	failed     = spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_FAILED
	aborted    = spindlev1.ApprovalReviewStatus_APPROVAL_REVIEW_STATUS_ABORTED
)

type feature struct {
	errands errand.Runner
	history transcript.History
}

// Extension adds the approver. It must follow those whose word counts for more, such as hooks.
func Extension(errands errand.Runner, history transcript.History) extension.Extension {
	f := feature{errands, history}
	return func(registry *extension.Registry) {
		registry.Approvers = append(registry.Approvers, extension.Approver{Name: "Guardian", Decide: f.decide})
		registry.TurnEnding = append(registry.TurnEnding, f.abortReviews)
	}
}

func record(log *thread.Log, review *spindlev1.ApprovalReview) {
	log.Add(&spindlev1.Event{Kind: &spindlev1.Event_ApprovalReviewed{ApprovalReviewed: review}})
}

// decide finds, after a takeover, the review that was begun and the errand that it has.
func (f feature) decide(ctx context.Context, turn *extension.Turn, _ extension.Call, question *spindlev1.Question) (answer *spindlev1.Answer, _ error) {
	if !settings.GuardianAnswers(turn.Settings) {
		return nil, nil
	}
	var review *spindlev1.ApprovalReview
	err := turn.Journal.Commit(func(log *thread.Log) {
		if review = log.Turn.Review(question.GetId()); review == nil {
			review = &spindlev1.ApprovalReview{Question: proto.CloneOf(question), Status: inProgress, StartTime: timestamppb.Now()}
			record(log, review)
		}
	})
	if err != nil {
		return nil, err
	}
	isOpen := review.GetEndTime() == nil
	if isOpen {
		if review = f.conclude(ctx, turn, review); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	err = turn.Journal.Stage(func(log *thread.Log) { // The question's own commit follows.
		if isOpen {
			record(log, review)
		}
		if answer = answerOf(review); review.GetStatus() != approved && refusesTooOften(log.Turn.Reviews) {
			answer.Decision = spindlev1.Decision_DECISION_CANCEL
			log.Warn(fmt.Sprintf("Guardian has refused %d actions in a row or %d of the last %d, so the turn is stopped: tell the agent how to go on",
				maxRefusalsInARow, maxRefusals, thread.RememberedReviews))
		}
	})
	return answer, err
}

func answerOf(review *spindlev1.ApprovalReview) *spindlev1.Answer {
	answer := &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE, Reason: review.GetRationale()}
	if review.GetStatus() == approved {
		answer.Decision = spindlev1.Decision_DECISION_ACCEPT
	}
	return answer
}

// refusesTooOften counts failures too, so that a model cannot try for ever against a reviewer that is down.
func refusesTooOften(reviews []*spindlev1.ApprovalReview) bool {
	inARow, all := 0, 0
	for _, review := range reviews {
		if review.GetStatus() == approved {
			inARow = 0
		} else if review.GetStatus() != inProgress {
			inARow, all = inARow+1, all+1
		}
	}
	return inARow >= maxRefusalsInARow || all >= maxRefusals
}

// abortReviews ends those whose calls have been abandoned.
func (f feature) abortReviews(ctx context.Context, turn *extension.Turn, _ *extension.Ending) {
	if !settings.GuardianAnswers(turn.Settings) {
		return
	}
	var open []*spindlev1.ApprovalReview
	_ = turn.Journal.Stage(func(log *thread.Log) { // After an error, the turn does not end here.
		open = slices.DeleteFunc(slices.Clone(log.Turn.Reviews), func(review *spindlev1.ApprovalReview) bool { return review.GetEndTime() != nil })
		for _, review := range open {
			record(log, &spindlev1.ApprovalReview{Question: review.GetQuestion(), Status: aborted, StartTime: review.GetStartTime(), EndTime: timestamppb.Now()})
		}
	})
	for _, review := range open {
		_ = f.errands.CallOff(ctx, errand.KeyOf(turn.Key.Tenant, kind, review.GetQuestion().GetId())) // Its own limit on time ends it too.
	}
}
