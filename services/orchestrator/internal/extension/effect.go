package extension

import (
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// OwnEffect returns an effect that belongs to an extension rather than to a call, as the log has it under
// an id that every owner works out alike. `commit` makes each of its addresses durable.
func OwnEffect(log *thread.Log, id string, commit func(change func(*thread.Log)) error) *sandbox.Effect {
	address := log.AddressOf(id)
	return &sandbox.Effect{ID: id, Address: address, Sent: address != thread.Address{}, Log: func(to thread.Address) error {
		return commit(func(log *thread.Log) { log.Dispatch(id, id, to) })
	}}
}
