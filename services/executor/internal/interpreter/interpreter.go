// Package interpreter is the process of a cell: it runs one script on QuickJS, and has no way out but its standard streams.
//
// Any binary that imports this package can be that process. Like a sandbox's init, it takes over during package initialisation.
package interpreter

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"modernc.org/quickjs"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

const (
	maxErrorBytes = 8 << 10
	spareBytes    = 4 << 20
)

//go:embed prelude.js
var prelude string

var errStuck = errors.New("the script awaits a promise that nothing can settle: no call and no timer is pending")

func init() {
	if len(os.Args) != 2 || os.Args[1] != wire.CellArg {
		return
	}
	var program Program
	input := json.NewDecoder(os.Stdin)
	if input.Decode(&program) != nil {
		os.Exit(1)
	}
	replies := make(chan Reply)
	go receive(input, replies)
	finish(run(program, replies))
}

// receive ends the process with its input, so that a cell cannot outlive its reader.
func receive(input *json.Decoder, replies chan<- Reply) {
	for {
		var reply Reply
		if input.Decode(&reply) != nil {
			os.Exit(1)
		}
		replies <- reply
	}
}

func send(message Message) error {
	if err := message.CheckSize(); err != nil {
		return err
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(message); err != nil || line.Len() > MaxMessageBytes {
		return cmp.Or(err, fmt.Errorf("one output may have at most %d MiB", MaxMessageBytes>>20))
	}
	_, err := os.Stdout.Write(line.Bytes())
	return err
}

// finish does not return. What the script has left unawaited ends with the process.
func finish(failure error) {
	last := Message{Kind: Completed}
	if failure != nil {
		last = Message{Kind: Failed, Text: failure.Error()[:min(len(failure.Error()), maxErrorBytes)]}
	}
	_ = send(last) // Its reader may have gone.
	os.Exit(0)
}

// A machine is a script that has been started.
type machine struct {
	Program
	vm *quickjs.VM
	// loop is the prelude's function: given a reply or nothing, it does what is due.
	loop quickjs.Value
	// computed is how long the script has run for.
	computed time.Duration
}

// run is the script's event loop. It returns only if that fails: the end of the module finishes the process.
func run(program Program, replies <-chan Reply) (err error) {
	m := &machine{Program: program}
	if m.vm, err = quickjs.NewVM(); err != nil {
		return err
	}
	m.vm.SetMemoryLimit(uintptr(program.HeapBytes))
	if err := m.defineGlobals(prelude); err != nil {
		return err
	}
	for err = m.compute(m.start); err == nil; {
		var due <-chan time.Time
		if due, err = m.nextDue(); err != nil {
			break
		}
		select {
		case reply := <-replies:
			err = m.advance("settle", int(reply.Number), string(reply.Value), reply.Failed)
		case <-due:
			err = m.advance("fire")
		}
	}
	return m.explain(err)
}

func (m *machine) start() error {
	module, err := m.vm.EvalValue(m.Source, quickjs.EvalModule)
	if err != nil {
		return err
	}
	// The script may have used up its memory, and its end must be seen all the same.
	m.vm.SetMemoryLimit(uintptr(m.HeapBytes + spareBytes))
	defer m.vm.SetMemoryLimit(uintptr(m.HeapBytes))
	_, err = module.Then(func(quickjs.Value) { finish(nil) }, func(thrown quickjs.Value) {
		m.vm.SetMemoryLimit(uintptr(m.HeapBytes + spareBytes))
		described, err := m.loop.Call(quickjs.UndefinedValue, "describe", thrown)
		finish(m.explain(cmp.Or(err, errors.New(fmt.Sprint(described)))))
	})
	return err
}

func (m *machine) advance(args ...any) error {
	return m.compute(func() error {
		_, err := m.loop.Call(quickjs.UndefinedValue, args...)
		return err
	})
}

// compute does some work and all that its promises lead to. A script cannot catch the end of its time.
func (m *machine) compute(work func() error) error {
	began := time.Now()
	watchdog := time.AfterFunc(m.Compute-m.computed, func() {
		finish(fmt.Errorf("the script has computed for longer than its limit of %s (code_mode.max_compute_seconds)", m.Compute))
	})
	defer func() { m.computed += time.Since(began) }()
	defer watchdog.Stop()
	err := work()
	for jobs := 1; jobs > 0 && err == nil; {
		jobs, err = m.vm.ExecutePendingJobs()
		if _, thrown := errors.AsType[*quickjs.Error](err); !thrown {
			err = nil // It gives up after so many jobs, and leaves the rest in the queue.
		}
	}
	return err
}

// nextDue returns nil if the script waits only for calls.
func (m *machine) nextDue() (<-chan time.Time, error) {
	due, err := m.loop.Call(quickjs.UndefinedValue, "due")
	switch milliseconds, hasTimer := due.(int); {
	case err != nil || due == true:
		return nil, err
	case hasTimer:
		return time.After(time.Duration(milliseconds) * time.Millisecond), nil
	}
	return nil, errStuck
}

// explain words a failure for the model.
func (m *machine) explain(err error) error {
	message := err.Error()
	if thrown, ok := errors.AsType[*quickjs.Error](err); ok && !strings.Contains(message, thrown.Stack) {
		message += "\n" + thrown.Stack
	}
	// With no memory left for an error, QuickJS throws null.
	if message == "null" || strings.Contains(message, "InternalError: out of memory") {
		message += fmt.Sprintf("\n(A script may have %d MiB of memory: code_mode.max_heap_mib.)", m.HeapBytes>>20)
	}
	return errors.New(strings.TrimSpace(message))
}
