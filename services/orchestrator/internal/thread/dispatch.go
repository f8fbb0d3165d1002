package thread

import (
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An Address says where one effect of a call may run, and nowhere else. The zero Address is nowhere.
type Address struct {
	EnvironmentID string
	Generation    int64
	Incarnation   string
}

// AddressIn returns the call that an event addresses, and the address. Most events have neither.
// A call that is addressed as it is logged is for its thread's one environment.
func AddressIn(event *spindlev1.Event, environments []*spindlev1.Environment) (callID string, _ Address) {
	if dispatch := event.GetCallDispatched(); dispatch != nil {
		return dispatch.GetCallId(), addressOfDispatch(dispatch)
	}
	if call := event.GetItemCompleted().GetToolCall(); call != nil {
		return event.GetItemCompleted().GetId(), addressOfCall(call, environments)
	}
	return "", Address{}
}

func addressOfDispatch(dispatch *spindlev1.CallDispatched) Address {
	return Address{dispatch.GetEnvironmentId(), dispatch.GetWorkspaceGeneration(), dispatch.GetExecutorIncarnation()}
}

func addressOfCall(call *spindlev1.ToolCall, environments []*spindlev1.Environment) Address {
	if call.GetExecutorIncarnation() == "" || len(environments) == 0 {
		return Address{}
	}
	return Address{environments[0].GetId(), call.GetWorkspaceGeneration(), call.GetExecutorIncarnation()}
}

// Dispatch addresses one effect of a call, which must be known not to have started anywhere.
func (l *Log) Dispatch(callID, dispatchID string, to Address) {
	l.Add(&spindlev1.Event{Kind: &spindlev1.Event_CallDispatched{CallDispatched: &spindlev1.CallDispatched{
		CallId: callID, DispatchId: dispatchID,
		EnvironmentId: to.EnvironmentID, WorkspaceGeneration: to.Generation, ExecutorIncarnation: to.Incarnation,
	}}})
}

// AddressOf returns the newest address of an open call's effect. A call's first effect has the call's own id.
func (s *State) AddressOf(dispatchID string) Address {
	for _, dispatch := range slices.Backward(s.Turn.dispatches) {
		if dispatch.GetDispatchId() == dispatchID {
			return addressOfDispatch(dispatch)
		}
	}
	for _, call := range s.Turn.OpenCalls {
		if call.GetId() == dispatchID {
			return addressOfCall(call.GetToolCall(), s.summary.GetEnvironments())
		}
	}
	return Address{}
}

// Dispatched returns every id under which a call may have reached an executor.
func (t *Turn) Dispatched(call *spindlev1.Item) (ids []string) {
	if call.GetToolCall().GetExecutorIncarnation() != "" {
		ids = append(ids, call.GetId())
	}
	for _, dispatch := range t.dispatches {
		if dispatch.GetCallId() == call.GetId() && !slices.Contains(ids, dispatch.GetDispatchId()) {
			ids = append(ids, dispatch.GetDispatchId())
		}
	}
	return ids
}
