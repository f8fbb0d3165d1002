package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/e2e/chaos/check"
	"github.com/spindle/spindle/e2e/chaos/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A world plays a sound cluster with one thread. Tests then misbehave in it.
type world struct {
	check.History
	*check.Thread
	turn  *spindlev1.Turn
	tasks []string
	// files has the labels in the workspace.
	files []string
}

func newWorld() *world {
	w := &world{History: check.History{Starts: map[string]int{}, Settled: true, Threads: make([]check.Thread, 1)}}
	w.Thread = &w.Threads[0]
	w.Acknowledged, w.Streams = map[string][]*spindlev1.Routing{}, make([][]*spindlev1.Event, 2)
	return w
}

func (w *world) log(event *spindlev1.Event) {
	event.Seq = int64(len(w.Log) + 1)
	w.Log = append(w.Log, event)
	for i := range w.Streams {
		w.Streams[i] = append(w.Streams[i], proto.CloneOf(event))
	}
}

func (w *world) item(item *spindlev1.Item) {
	item.TurnId = w.turn.GetId()
	w.log(&spindlev1.Event{Kind: &spindlev1.Event_ItemCompleted{ItemCompleted: item}})
}

func (w *world) begin() {
	w.turn = &spindlev1.Turn{Id: fmt.Sprint("turn-", len(w.Log))}
	w.log(&spindlev1.Event{Kind: &spindlev1.Event_TurnStarted{TurnStarted: proto.CloneOf(w.turn)}})
	w.steer()
}

func (w *world) steer() {
	task := script.Task(int64(len(w.Log)))
	w.acknowledge(task)
	w.accept(task)
	w.deliver(task)
}

func (w *world) acknowledge(task string) {
	w.Acknowledged[task] = append(w.Acknowledged[task], &spindlev1.Routing{InputId: task, TurnId: w.turn.GetId()})
}

func (w *world) accept(task string) {
	w.log(&spindlev1.Event{Kind: &spindlev1.Event_InputAccepted{InputAccepted: &spindlev1.InputAccepted{InputId: task, Input: &spindlev1.Input{Text: task}}}})
}

func (w *world) deliver(task string) {
	w.tasks = append(w.tasks, task)
	parts := []*spindlev1.Part{{Kind: &spindlev1.Part_Text{Text: task}}}
	w.item(&spindlev1.Item{Kind: &spindlev1.Item_UserMessage{UserMessage: &spindlev1.UserMessage{InputId: task, Parts: parts}}})
}

func (w *world) call(id, arguments string) {
	w.item(&spindlev1.Item{Id: id, Kind: &spindlev1.Item_ToolCall{ToolCall: &spindlev1.ToolCall{Arguments: arguments}}})
}

func (w *world) answer(id string, status spindlev1.ToolStatus, command *spindlev1.CommandResult) {
	result := &spindlev1.ToolResult{CallId: id, Status: status, Detail: &spindlev1.ToolResult_Command{Command: command}}
	w.item(&spindlev1.Item{Kind: &spindlev1.Item_ToolResult{ToolResult: result}})
}

const (
	completed = spindlev1.ToolStatus_TOOL_STATUS_COMPLETED
	unknown   = spindlev1.ToolStatus_TOOL_STATUS_UNKNOWN_OUTCOME
)

// command returns its label, which is also its id.
func (w *world) command(status spindlev1.ToolStatus, runs bool) string {
	label := fmt.Sprint("task-1.a.", len(w.Log))
	w.call(label, "echo "+label)
	if runs {
		w.Starts[label]++
		w.files = append(w.files, label)
	}
	w.answer(label, status, &spindlev1.CommandResult{})
	return label
}

func (w *world) look() {
	id := fmt.Sprint("look-", len(w.Log))
	w.call(id, script.Look)
	w.answer(id, completed, &spindlev1.CommandResult{Output: strings.Join(w.files, "\n")})
}

func (w *world) reportLost(labels ...string) {
	w.log(&spindlev1.Event{Kind: &spindlev1.Event_WorkspaceMoved{WorkspaceMoved: &spindlev1.WorkspaceMoved{LostCallIds: labels}}})
}

// lookElsewhere has a look find the last effect gone in a new generation, and tells of that once `between` is logged.
func (w *world) lookElsewhere(between ...*spindlev1.Event) {
	label := w.command(completed, true)
	w.files = w.files[:len(w.files)-1]
	id := "look-after-" + label
	w.call(id, script.Look)
	w.log(&spindlev1.Event{Kind: &spindlev1.Event_CallDispatched{CallDispatched: &spindlev1.CallDispatched{CallId: id, WorkspaceGeneration: 2}}})
	w.answer(id, completed, &spindlev1.CommandResult{Output: strings.Join(w.files, "\n")})
	for _, event := range between {
		w.log(event)
	}
	w.log(&spindlev1.Event{Kind: &spindlev1.Event_WorkspaceMoved{WorkspaceMoved: &spindlev1.WorkspaceMoved{Generation: 2, LostCallIds: []string{label}}}})
}

// end lets change spoil the turn's record.
func (w *world) end(change func(*spindlev1.Turn)) {
	w.turn.Status, w.turn.Answer = spindlev1.TurnStatus_TURN_STATUS_COMPLETED, script.Answer(w.tasks)
	change(w.turn)
	w.log(&spindlev1.Event{Kind: &spindlev1.Event_TurnEnded{TurnEnded: w.turn}})
	w.Facts = append(w.Facts, &spindlev1.TurnFact{TurnId: w.turn.GetId(), Status: w.turn.GetStatus()})
}

func (w *world) finish() {
	w.look()
	w.end(func(*spindlev1.Turn) {})
}

// inputsAlone returns another thread, which has taken the same inputs.
func (w *world) inputsAlone() check.Thread {
	other := newWorld()
	other.accept(w.tasks[0])
	other.deliver(w.tasks[0])
	return *other.Thread
}

// soundWorld has had any number of turns and faults, and is in mid-turn.
func soundWorld(t *rapid.T) *world {
	w := newWorld()
	w.begin()
	steps := []func(){
		w.steer,
		w.look,
		func() { w.command(completed, true) },
		func() { w.command(unknown, rapid.Bool().Draw(t, "ran")) },
		func() { w.acknowledge(w.tasks[len(w.tasks)-1]) },
		func() { w.finish(); w.begin() },
		func() { w.lookElsewhere() },
		func() {
			kept := rapid.IntRange(0, len(w.files)).Draw(t, "checkpointed")
			w.reportLost(slices.Clone(w.files[kept:])...)
			w.files = w.files[:kept]
		},
	}
	for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 0, 30).Draw(t, "steps") {
		steps[step]()
	}
	return w
}

func TestSoundHistoriesPass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := soundWorld(t)
		w.finish()
		if found := check.Check(w.History); len(found) > 0 {
			t.Fatal(found)
		}
	})
}

func TestWorkUnderWayIsNotLate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := soundWorld(t)
		w.acknowledge("task-0")
		w.accept("task-0")
		w.Starts, w.Facts, w.Settled = nil, nil, false
		w.Streams[0] = w.Streams[0][:rapid.IntRange(0, len(w.Log)).Draw(t, "seen")]
		if found := check.Check(w.History); len(found) > 0 {
			t.Fatal(found)
		}
	})
}

// Each fault happens in mid-turn, and ends the turn.
var faults = map[check.Promise]map[string]func(*world){
	check.Inputs: {
		"lost":              func(w *world) { w.acknowledge("task-0"); w.finish() },
		"never delivered":   func(w *world) { w.accept("task-0"); w.finish() },
		"accepted twice":    func(w *world) { w.accept(w.tasks[0]); w.finish() },
		"delivered twice":   func(w *world) { w.deliver(w.tasks[0]); w.finish() },
		"another id":        func(w *world) { w.steer(); w.Acknowledged[w.tasks[len(w.tasks)-1]][0].InputId = "x"; w.finish() },
		"another turn":      func(w *world) { w.steer(); w.Acknowledged[w.tasks[len(w.tasks)-1]][0].TurnId = "x"; w.finish() },
		"thread made twice": func(w *world) { w.finish(); w.Threads = append(w.Threads, w.inputsAlone()) },
		"different answers": func(w *world) { w.finish(); w.begin(); w.acknowledge(w.tasks[0]); w.finish() },
	},
	check.Commands: {
		"started twice":          func(w *world) { w.Starts[w.command(completed, true)]++; w.finish() },
		"repeated after a doubt": func(w *world) { w.Starts[w.command(unknown, true)]++; w.finish() },
		"never logged":           func(w *world) { w.Starts["task-0.a.0"]++; w.finish() },
		"never started":          func(w *world) { delete(w.Starts, w.command(completed, true)); w.finish() },
	},
	check.Streams: {
		"gap":            func(w *world) { w.Streams[1] = slices.Delete(w.Streams[1], 1, 2); w.finish() },
		"repeat":         func(w *world) { w.Streams[1] = append(w.Streams[1], w.Log[len(w.Log)-1]); w.finish() },
		"another event":  func(w *world) { w.Streams[0][1].TurnId = "x"; w.finish() },
		"never stored":   func(w *world) { w.finish(); w.reportLost(); w.Log = w.Log[:len(w.Log)-1] },
		"stopped short":  func(w *world) { w.finish(); w.Streams[1] = w.Streams[1][:len(w.Log)-1] },
		"gap in the log": func(w *world) { w.finish(); w.Streams = nil; w.Log[len(w.Log)-1].Seq++ },
	},
	check.Turns: {
		"never ended":  func(*world) {},
		"failed":       func(w *world) { w.end(func(t *spindlev1.Turn) { t.Status = spindlev1.TurnStatus_TURN_STATUS_FAILED }) },
		"wrong answer": func(w *world) { w.end(func(t *spindlev1.Turn) { t.Answer += " task-0" }) },
		"two at once":  func(w *world) { w.begin(); w.finish() },
		"not running":  func(w *world) { w.finish(); w.turn = &spindlev1.Turn{Id: "x"}; w.finish() },
		"open call":    func(w *world) { w.call("x", script.Look); w.finish() },
		"two results":  func(w *world) { w.answer(w.command(completed, true), unknown, nil); w.finish() },
		"failed call":  func(w *world) { w.command(spindlev1.ToolStatus_TOOL_STATUS_FAILED, false); w.finish() },
		"killed command": func(w *world) {
			w.call("x", script.Look)
			w.answer("x", completed, &spindlev1.CommandResult{ExitCode: new(int32(137))})
			w.finish()
		},
		"left in the queue": func(w *world) {
			w.log(&spindlev1.Event{Kind: &spindlev1.Event_TurnQueued{TurnQueued: &spindlev1.Turn{Id: "x"}}})
			w.finish()
		},
	},
	check.Facts: {
		"none":      func(w *world) { w.finish(); w.Facts = w.Facts[1:] },
		"two":       func(w *world) { w.finish(); w.Facts = append(w.Facts, w.Facts[0]) },
		"disagrees": func(w *world) { w.finish(); w.Facts[0].Usage = &spindlev1.Usage{TotalTokens: 1} },
		"no turn":   func(w *world) { w.finish(); w.Facts = append(w.Facts, &spindlev1.TurnFact{TurnId: "x"}) },
	},
	check.Workspaces: {
		"lost in silence":       func(w *world) { w.command(completed, true); w.files = w.files[:len(w.files)-1]; w.finish() },
		"seen and then lost":    func(w *world) { w.command(unknown, true); w.look(); w.files = w.files[:len(w.files)-1]; w.finish() },
		"reported lost wrongly": func(w *world) { w.reportLost(w.command(completed, true)); w.finish() },
		"applied twice":         func(w *world) { label := w.command(completed, true); w.files = append(w.files, label); w.finish() },
		"told a step late": func(w *world) {
			w.lookElsewhere(&spindlev1.Event{Kind: &spindlev1.Event_StepStarted{StepStarted: &spindlev1.StepStarted{}}})
			w.finish()
		},
		"applied late": func(w *world) {
			label := w.command(unknown, false)
			w.look()
			w.files = append(w.files, label)
			w.finish()
		},
		"never called": func(w *world) { w.files = append(w.files, "task-0.a.0"); w.finish() },
	},
}

func TestEachFaultBreaksItsPromiseAndNoOther(t *testing.T) {
	for promise, cases := range faults {
		for name, fault := range cases {
			t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
				w := soundWorld(t)
				fault(w)
				found := check.Check(w.History)
				if len(found) == 0 || slices.ContainsFunc(found, func(v check.Violation) bool { return v.Promise != promise }) {
					t.Fatalf("found %v, want only that %q is broken", found, promise)
				}
			}))
		}
	}
}
