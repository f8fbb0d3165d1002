// Package cell follows scripts that run in sandboxes: their output, the calls that they wait for, and their end.
// A cell keeps all three until they are fetched, so it does not depend on who asks.
package cell

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/interpreter"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

const (
	running    = spindlev1.ScriptState_SCRIPT_STATE_RUNNING
	completed  = spindlev1.ScriptState_SCRIPT_STATE_COMPLETED
	failed     = spindlev1.ScriptState_SCRIPT_STATE_FAILED
	terminated = spindlev1.ScriptState_SCRIPT_STATE_TERMINATED
	lost       = spindlev1.ScriptState_SCRIPT_STATE_LOST

	maxErrorBytes = 8 << 10
)

// A Cell is a script that has been started. It is safe for concurrent use.
type Cell struct {
	child *sandbox.Child
	// input has room for the program and a reply to each open call.
	input chan any
	// gone is closed once the process is.
	gone chan struct{}

	mu sync.Mutex
	// changed is closed, and replaced, when there is a new call, a yield or the end.
	changed chan struct{}
	state   spindlev1.ScriptState
	failure string
	yielded bool
	// open holds the calls that have no answer, of the `made` so far.
	open []*executorv1.CellCall
	made int32
	// unread is what nobody has collected, and collected what each collector has, until that is confirmed.
	unread    *output
	collected map[string]*output
	// told means that a collector has seen the end.
	told bool
}

// Start runs a script. The goroutines that it adds to owner end with the cell, and the cell, at the latest, with the sandbox.
func Start(owner *sync.WaitGroup, box *sandbox.Sandbox, request *executorv1.StartCellRequest) (*Cell, error) {
	child, err := box.SpawnCell()
	if err != nil {
		return nil, err
	}
	c := &Cell{
		child: child, input: make(chan any, 1+interpreter.MaxOpenCalls), gone: make(chan struct{}),
		changed: make(chan struct{}), state: running, unread: newOutput(), collected: map[string]*output{},
	}
	c.input <- interpreter.Program{
		Source: request.GetSource(), Tools: append([]string{}, request.GetTools()...), Catalog: request.GetCatalog(), Store: request.GetStore(),
		HeapBytes: request.GetMaxHeapBytes(), Compute: request.GetMaxCompute().AsDuration(), Zone: request.GetTimezone(),
	}
	owner.Go(c.feed)
	owner.Go(c.follow)
	return c, nil
}

func (c *Cell) feed() {
	encoder := json.NewEncoder(c.child.Output)
	for {
		select {
		case value := <-c.input:
			_ = encoder.Encode(value) // It fails only if the process has gone.
		case <-c.gone:
			return
		}
	}
}

func (c *Cell) follow() {
	defer close(c.gone)
	defer c.child.Close()
	if err := c.read(); err != nil {
		c.End(failed, "The script was ended: "+err.Error())
	}
	switch code, err := c.child.Wait(); {
	case err != nil:
		c.end(lost, "Its sandbox has ended.")
	case code != 0:
		c.end(failed, strings.Join(append([]string{fmt.Sprintf("Its process ended with code %d.", code)}, c.child.Limits(0, true).Notices...), " "))
	default:
		c.end(failed, "Its process ended without a result.")
	}
}

// read returns an error if the process breaks the protocol, and nil at the end of its output.
func (c *Cell) read() error {
	lines := bufio.NewScanner(c.child.Output)
	lines.Buffer(nil, interpreter.MaxMessageBytes+1)
	for lines.Scan() {
		var message interpreter.Message
		if json.Unmarshal(lines.Bytes(), &message) != nil {
			return errors.New("its process broke off in mid-message")
		}
		if err := c.hear(message); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return lines.Err()
	}
	return nil
}

func (c *Cell) hear(message interpreter.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != running {
		return nil
	}
	switch message.Kind {
	case interpreter.Call:
		if err := message.CheckSize(); err != nil {
			return err
		}
		if c.made++; message.Number != c.made || c.made > interpreter.MaxCalls || len(c.open)+len(c.input) > interpreter.MaxOpenCalls {
			return errors.New("it made calls out of turn")
		}
		c.open = append(c.open, &executorv1.CellCall{Number: c.made, Tool: message.Name, Input: message.Text, Freeform: message.Freeform})
	case interpreter.Yield:
		c.yielded = true
	case interpreter.Completed:
		c.state = completed
	case interpreter.Failed:
		c.state, c.failure = failed, text.Head(message.Text, maxErrorBytes)
	default:
		return c.unread.add(message)
	}
	c.announce()
	return nil
}

// announce needs mu. It lets go of the calls of a cell that has ended, which nobody will answer.
func (c *Cell) announce() {
	if c.state != running {
		c.open = nil
	}
	close(c.changed)
	c.changed = make(chan struct{})
}

// end gives a cell its last state, unless it has one.
func (c *Cell) end(state spindlev1.ScriptState, why string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == running {
		c.state, c.failure = state, why
		c.announce()
	}
}

// End kills the script, unless it is over.
func (c *Cell) End(state spindlev1.ScriptState, why string) {
	c.end(state, why)
	select {
	case <-c.gone:
	default:
		c.child.Kill()
	}
}

// Terminate ends the script at its caller's wish.
func (c *Cell) Terminate() { c.End(terminated, "") }

// Gone is closed once the process has ended.
func (c *Cell) Gone() <-chan struct{} { return c.gone }

// await returns with mu held: once the cell has ended, `ready` holds, or the time is up.
func (c *Cell) await(ctx context.Context, patience time.Duration, ready func() bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for c.mu.Lock(); c.state == running && !ready() && ctx.Err() == nil; c.mu.Lock() {
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Calls waits for open calls with numbers above some, and returns them in order.
func (c *Cell) Calls(ctx context.Context, after int32, patience time.Duration) *executorv1.AwaitCellCallsResponse {
	later := func(call *executorv1.CellCall) bool { return call.GetNumber() > after }
	c.await(ctx, patience, func() bool { return slices.ContainsFunc(c.open, later) })
	defer c.mu.Unlock()
	response := &executorv1.AwaitCellCallsResponse{Ended: c.state != running}
	if first := slices.IndexFunc(c.open, later); first >= 0 {
		response.Calls = slices.Clone(c.open[first:])
	}
	return response
}

// Answer settles a call. Any later answer to it is ignored.
func (c *Cell) Answer(answer *executorv1.AnswerCellCallRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.open, func(call *executorv1.CellCall) bool { return call.GetNumber() == answer.GetNumber() })
	if i >= 0 {
		c.open = slices.Delete(c.open, i, i+1)
		c.input <- interpreter.Reply{Number: answer.GetNumber(), Value: answer.GetValue(), Failed: answer.GetFailed()}
	}
}

// Collect waits for the script to end or yield. It returns all that has come out since
// another collector's turn, and so gives one that asks again what it had before, too.
func (c *Cell) Collect(ctx context.Context, request *executorv1.CollectCellRequest, patience time.Duration) (*executorv1.CollectCellResponse, error) {
	if request.GetTerminate() {
		c.Terminate()
	}
	c.await(ctx, patience, func() bool { return c.yielded })
	defer c.mu.Unlock()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	id := request.GetCollectorId()
	c.collected[id] = cmp.Or(c.collected[id], newOutput())
	c.collected[id].append(c.unread)
	response := c.collected[id].report(request.GetMaxOutputBytes())
	response.State, response.Error = c.state, c.failure
	c.unread, c.yielded, c.told = newOutput(), false, c.state != running
	return response, nil
}

// Confirm drops what some collectors have had. It reports whether that was the last of the cell.
func (c *Cell) Confirm(collectorIDs []string) (spent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range collectorIDs {
		delete(c.collected, id)
	}
	return c.told && len(c.collected) == 0
}

// Running reports whether the script has yet to end.
func (c *Cell) Running() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state == running
}
