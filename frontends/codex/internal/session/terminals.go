package session

import (
	"context"
	"strconv"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (x *exchange) listTerminals(ctx context.Context, params *wire.ThreadRef) (any, error) {
	listed, err := x.api.Threads.ListProcesses(ctx, &spindlev1.ListProcessesRequest{ThreadId: params.ThreadID})
	var page wire.Page[wire.BackgroundTerminal]
	for _, process := range listed.GetProcesses() {
		id := strconv.Itoa(int(process.GetSessionId()))
		page.Data = append(page.Data, wire.BackgroundTerminal{ItemID: "session-" + id, ProcessID: id, Command: process.GetCommand(), Cwd: process.GetCwd()})
	}
	return page, err
}

func (x *exchange) cleanTerminals(ctx context.Context, params *wire.ThreadRef) (any, error) {
	_, err := x.api.Threads.StopProcesses(ctx, &spindlev1.StopProcessesRequest{ThreadId: params.ThreadID})
	return wire.Empty{}, x.soften(params.ThreadID, err)
}
