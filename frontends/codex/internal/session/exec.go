package session

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	maxExecTimeout = 10 * time.Minute
	// exitTimedOut is the code that timeout(1) gives.
	exitTimedOut = 124
)

type execParams struct {
	Command        []string           `json:"command"`
	Cwd            string             `json:"cwd"`
	Env            map[string]*string `json:"env"`
	TimeoutMS      uint32             `json:"timeoutMs"`
	DisableTimeout bool               `json:"disableTimeout"`
	OutputBytesCap *uint32            `json:"outputBytesCap"`

	TTY                wire.Given `json:"tty"`
	StreamStdin        wire.Given `json:"streamStdin"`
	StreamStdoutStderr wire.Given `json:"streamStdoutStderr"`
}

type execResult struct {
	ExitCode int32  `json:"exitCode"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
}

// exec runs a command that only looks. Its request names no thread, so its cwd must find one.
func (x *exchange) exec(ctx context.Context, params *execParams) (any, error) {
	if params.TTY || params.StreamStdin || params.StreamStdoutStderr {
		return nil, refusal("Spindle's command/exec has no terminal and no streams: use thread/shellCommand")
	}
	inspection, err := translate.NewInspection(params.Command, params.Env)
	if err != nil {
		return nil, err
	}
	request, err := x.workspaceAround(params.Cwd)
	if err != nil {
		return nil, err
	}
	request.Command = inspection.Script
	if params.DisableTimeout {
		request.Timeout = durationpb.New(maxExecTimeout)
	} else if params.TimeoutMS > 0 {
		request.Timeout = durationpb.New(time.Duration(params.TimeoutMS) * time.Millisecond)
	}
	inspected, err := x.api.Threads.InspectWorkspace(ctx, request)
	if err != nil {
		return nil, err
	}
	result := execResult{ExitCode: inspected.GetExitCode()}
	result.Stdout, result.Stderr = inspection.Split(inspected.GetOutput())
	if limit := params.OutputBytesCap; limit != nil {
		result.Stdout, result.Stderr = result.Stdout[:min(len(result.Stdout), int(*limit))], result.Stderr[:min(len(result.Stderr), int(*limit))]
	}
	if omitted := inspected.GetOmittedBytes(); omitted > 0 {
		result.Stderr += fmt.Sprintf("\n[%d bytes from the middle of the output were left out]\n", omitted)
	}
	if inspected.GetTimedOut() {
		result.ExitCode = exitTimedOut
	}
	return result, nil
}

// workspaceAround finds the thread that the client last worked in, among those that have a folder.
func (x *exchange) workspaceAround(cwd string) (*spindlev1.InspectWorkspaceRequest, error) {
	for _, sub := range x.threads.recent() {
		for _, environment := range sub.environments {
			if !path.IsAbs(cwd) || strings.HasPrefix(path.Clean(cwd)+"/", environment.GetRoot()+"/") {
				return &spindlev1.InspectWorkspaceRequest{ThreadId: sub.threadID, EnvironmentId: environment.GetId(), Workdir: cwd}, nil
			}
		}
	}
	return nil, refusal("no thread of this connection has a workspace with %q in it: start or resume one first", cwd)
}
