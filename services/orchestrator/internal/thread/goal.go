package thread

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Goal returns a copy of the thread's goal, or nil.
func (s *State) Goal() *spindlev1.Goal { return proto.CloneOf(s.summary.GetGoal()) }

// SetGoal takes a goal over. Nil leaves the thread without one.
func (l *Log) SetGoal(goal *spindlev1.Goal) {
	if goal != nil {
		goal.UpdateTime = timestamppb.New(l.now())
	}
	l.Add(&spindlev1.Event{Time: goal.GetUpdateTime(), Kind: &spindlev1.Event_GoalUpdated{GoalUpdated: &spindlev1.GoalUpdated{Goal: goal}}})
}

func (s *State) goalUpdated(goal *spindlev1.Goal) {
	if s.summary.Goal = proto.CloneOf(goal); s.Turn != nil {
		s.Turn.ForGoal = goal != nil && (s.Turn.ForGoal || s.goalIsActive())
	}
}

func (s *State) goalIsActive() bool {
	return s.summary.GetGoal().GetStatus() == spindlev1.GoalStatus_GOAL_STATUS_ACTIVE
}

func (s *State) chargeGoal(usage *spindlev1.Usage) {
	if s.Turn.ForGoal {
		s.summary.Goal.TokensUsed += max(0, usage.GetInputTokens()-usage.GetCachedInputTokens()) + usage.GetOutputTokens()
	}
}
