package api

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/explain"
)

func (s *threadService) ExplainStep(ctx context.Context, request *spindlev1.ExplainStepRequest) (*spindlev1.Explanation, error) {
	key := threadKey(ctx, request.GetThreadId())
	current, err := s.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	explanation, err := explain.Thread{Store: s.Store, Sampler: s.Sampler, Key: key, LastSeq: current.GetLastSeq()}.Explain(ctx, request)
	if err == nil && !auth.From(ctx).IsOperator() {
		explanation.Url, explanation.HttpHeaders = "", nil
	}
	return explanation, err
}
