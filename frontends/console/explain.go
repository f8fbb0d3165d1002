package console

import (
	"context"
	"fmt"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (v *visit) explanation(ctx context.Context, withBody bool) (*spindlev1.Explanation, error) {
	step, err := strconv.ParseInt(v.PathValue("step"), 10, 64)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, "a step is a number, counting from 1")
	}
	return v.api.Threads.ExplainStep(ctx, &spindlev1.ExplainStepRequest{ThreadId: v.threadID(), Step: step, Find: v.field("find"), IncludeBody: withBody})
}

func explainStep(ctx context.Context, v *visit) error {
	explanation, err := v.explanation(ctx, false)
	if err != nil {
		return err
	}
	return v.show(ctx, "threads", fmt.Sprint("Step ", explanation.GetStep()), "explain", view.Explanation{Explanation: explanation, ThreadID: v.threadID(), Find: v.field("find")})
}
