package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/codex/internal/jsonrpc"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
)

// methods has all but initialize.
var methods = map[string]method{
	"account/read":             constant(`{"requiresOpenaiAuth":false}`),
	"collaborationMode/list":   constant(`{"data":[{"name":"Plan","mode":"plan"},{"name":"Default","mode":"default"}]}`),
	"config/batchWrite":        handle((*exchange).writeConfig),
	"config/read":              handle((*exchange).readConfig),
	"config/value/write":       handle((*exchange).writeConfig),
	"configRequirements/read":  constant(`{"requirements":null}`),
	"experimentalFeature/list": constant(`{"data":[]}`),
	"hooks/list":               handle((*exchange).listHooks),
	"model/list":               handle((*exchange).listModels),
	"permissionProfile/list":   handle((*exchange).listProfiles),
	"skills/list":              handle((*exchange).listSkills),

	"plugin/list":      handle((*exchange).listPlugins),
	"plugin/installed": handle((*exchange).listPlugins),
	"plugin/read":      handle((*exchange).readPlugin),
	"plugin/install":   handle((*exchange).installPlugin),
	"plugin/uninstall": handle((*exchange).uninstallPlugin),

	"mcpServerStatus/list":    handle((*exchange).listMcpServers),
	"mcpServer/tool/call":     handle((*exchange).callMcpTool),
	"mcpServer/resource/read": handle((*exchange).readMcpResource),
	"config/mcpServer/reload": handle((*exchange).reloadMcpServers),

	"thread/start":           handle((*exchange).startThread),
	"thread/resume":          handle((*exchange).resumeThread),
	"thread/fork":            handle((*exchange).forkThread),
	"thread/revert":          handle((*exchange).revertThread),
	"thread/unsubscribe":     handle((*exchange).unsubscribe),
	"thread/settings/update": handle((*exchange).updateSettings),
	"thread/name/set":        handle((*exchange).setName),
	"thread/archive":         handle((*exchange).archive),
	"thread/unarchive":       handle((*exchange).unarchive),
	"thread/delete":          handle((*exchange).deleteThread),

	"thread/list":                      handle((*exchange).listThreads),
	"thread/loaded/list":               handle((*exchange).listLoaded),
	"thread/read":                      handle((*exchange).readThread),
	"thread/turns/list":                handle((*exchange).listTurns),
	"thread/items/list":                handle((*exchange).listItems),
	"thread/backgroundTerminals/list":  handle((*exchange).listTerminals),
	"thread/backgroundTerminals/clean": handle((*exchange).cleanTerminals),
	"thread/goal/get":                  handle((*exchange).getGoal),
	"thread/goal/set":                  handle((*exchange).setGoal),
	"thread/goal/clear":                handle((*exchange).clearGoal),

	"turn/start":           handle((*exchange).startTurn),
	"turn/steer":           handle((*exchange).steer),
	"turn/interrupt":       handle((*exchange).interrupt),
	"review/start":         handle((*exchange).review),
	"thread/compact/start": handle((*exchange).compact),
	"thread/shellCommand":  handle((*exchange).shellCommand),
	"command/exec":         handle((*exchange).exec),
}

// Methods names those that a client can call once it is initialized, in order.
func Methods() []string { return slices.Sorted(maps.Keys(methods)) }

type method func(*exchange, context.Context, json.RawMessage) (any, error)

// An exchange is one request, from its arrival until its response has been sent.
type exchange struct {
	*session
	// after follows the response.
	after jsonrpc.Batch
	// held is a subscription whose events wait for the response.
	held *subscription
	// historyBytes counts the items that have been read for the response.
	historyBytes int
}

func handle[Params any](run func(*exchange, context.Context, *Params) (any, error)) method {
	return func(x *exchange, ctx context.Context, raw json.RawMessage) (any, error) {
		params := new(Params)
		if raw != nil {
			if err := json.Unmarshal(raw, params); err != nil {
				return nil, invalidParams(err)
			}
		}
		return run(x, ctx, params)
	}
}

func constant(result string) method {
	return func(*exchange, context.Context, json.RawMessage) (any, error) { return json.RawMessage(result), nil }
}

func (x *exchange) warn(threadID, format string, args ...any) {
	x.after.Notify("warning", wire.Warning{ThreadID: threadID, Message: fmt.Sprintf(format, args...)})
}

// refusal is for a request that is well-formed, and cannot be done.
func refusal(format string, args ...any) error {
	return jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, format, args...)
}

func invalidParams(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "params: %s cannot be a JSON %s", lastField(mismatch.Field), mismatch.Value)
	}
	return jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "params: %v", err)
}

// lastField leaves out the path to a field, which has the names of Go's embedded structs in it.
func lastField(path string) string {
	return cmp.Or(path[strings.LastIndexByte(path, '.')+1:], "the whole")
}

// toFailure is the one place where an error becomes a response. One that does not come from the API is the request's fault.
func toFailure(err error) *jsonrpc.Error {
	if failure, ok := errors.AsType[*jsonrpc.Error](err); ok || err == nil {
		return failure
	}
	failure, fromAPI := status.FromError(err)
	if !fromAPI {
		return jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%v", err)
	}
	code := jsonrpc.CodeInvalidRequest
	switch failure.Code() {
	case codes.InvalidArgument:
		code = jsonrpc.CodeInvalidParams
	case codes.Internal, codes.Unknown, codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		code = jsonrpc.CodeInternal
	}
	return jsonrpc.Errorf(code, "%s", failure.Message())
}
