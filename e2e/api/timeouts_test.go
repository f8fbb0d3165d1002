package api_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator"
)

func TestAUsersCommandAndTheMakingOfAnEnvironmentEndInTime(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	const brief = 300 * time.Millisecond
	c := newCluster(t, scripted.Echo, options{orchestrator: func(config *orchestrator.Config) { config.UserCommandTimeout = brief }})
	thread := c.newThread()
	thread.run(userCommand("sleep 600"), completed)
	contains(t, fmt.Sprint(thread.items()), "It was ended after 300ms.")

	hasty := c.addOrchestrator(func(config *orchestrator.Config) { config.TreeTimeout = brief })
	slow := creating(&spindlev1.EnvironmentSpec{Setup: &spindlev1.Setup{Script: "sleep 600"}})
	wantCode(t, second(newCaller(t, hasty.address, operatorKey).threads.CreateThread(t.Context(), slow)), codes.InvalidArgument, "not made within 300ms")
}
