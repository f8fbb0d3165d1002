package main

import (
	"context"
	"math"
	"runtime"
	"time"
)

// A workload gives one figure for each system, of which less is better.
type workload struct {
	name    string
	measure func(*trial, context.Context) (float64, error)
	unit    unit
	// target is the least that Codex's figure may be over Spindle's. For a workload
	// through the API, it is the most that Spindle's may be over a bare command's.
	target float64
	// floor is what the work would cost if a system did nothing but commit, call the model and run commands.
	floor func(floors, sizes) float64
	// alone asks for a fresh server, with no other running.
	alone bool
	// throughAPI uses Spindle's own API, and so leaves Codex out.
	throughAPI bool
	// growth makes the figure a ratio of Spindle to itself, and the target the most that it may be.
	growth bool
}

func (w workload) spindleOnly() bool { return w.throughAPI || w.growth }

func (w workload) String() string { return w.name }

var workloads = []workload{
	{name: "turn", measure: (*trial).textTurns, unit: seconds, target: 10, floor: func(f floors, _ sizes) float64 {
		return f.turn(f.roundTrip, 0, 0)
	}},
	{name: "cold", measure: (*trial).coldStarts, unit: seconds, target: 4, floor: func(f floors, _ sizes) float64 {
		return f.commit + f.turn(f.roundTrip, 1, f.command)
	}},
	{name: "exec", measure: (*trial).commandSteps, unit: seconds, target: 15, floor: commandStepFloor},
	{name: "patch", measure: (*trial).patchSteps, unit: seconds, target: 15, floor: func(f floors, s sizes) float64 {
		return f.turn(f.roundTrip, s.steps, 0) / float64(s.steps)
	}},
	{name: "long", measure: (*trial).longSteps, unit: seconds, target: 10, floor: func(f floors, s sizes) float64 {
		return f.turn(f.longRoundTrip, s.steps, f.command) / float64(s.steps)
	}},
	{name: "stream", measure: (*trial).streamedDeltas, unit: seconds, target: 10, floor: func(f floors, s sizes) float64 {
		return f.turn(f.streamRoundTrip, 0, 0) / float64(s.deltas)
	}},
	{name: "load", measure: (*trial).loadedTurns, unit: seconds, target: 10, floor: func(f floors, s sizes) float64 {
		return f.turn(f.roundTrip, loadCommands, f.command) / float64(min(runtime.NumCPU(), s.busyThreads))
	}},
	{name: "mcp", measure: (*trial).mcpSteps, unit: seconds, target: 2, floor: func(f floors, s sizes) float64 {
		return f.turn(f.roundTrip, s.steps, 0) / float64(s.steps)
	}},
	{name: "hook", measure: (*trial).hookedSteps, unit: seconds, target: 2, floor: func(f floors, s sizes) float64 {
		return f.turn(f.roundTrip, s.steps, 2*f.command) / float64(s.steps)
	}},
	{name: "script", measure: (*trial).scriptTurns, unit: seconds, target: 2, floor: func(f floors, s sizes) float64 {
		return f.turn(f.roundTrip, 1, float64(s.steps)*(f.command+f.commit))
	}},
	{name: "api", measure: (*trial).commandSteps, unit: seconds, target: 10, floor: commandStepFloor, throughAPI: true},
	{name: "growth", measure: (*trial).historyGrowth, unit: factor, target: historyGrowth, growth: true},
	{name: "spawn", measure: (*trial).spawnedAgents, unit: seconds, target: 2, floor: func(f floors, _ sizes) float64 {
		return f.turn(f.roundTrip, 1, 0) + f.turn(f.roundTrip, 0, 0)
	}},
	{name: "catalog", measure: (*trial).catalogGrowth, unit: factor, target: catalogCost, growth: true},
	{name: "memory", measure: (*trial).idleMemory, unit: megabytes, target: 2, alone: true},
}

func commandStepFloor(f floors, s sizes) float64 {
	return f.turn(f.roundTrip, s.steps, f.command) / float64(s.steps)
}

// sizes are the dimensions of the workloads.
type sizes struct {
	// scale multiplies the number of timed repeats, and changes nothing of what is repeated.
	scale float64
	// steps is the number of tool calls in a turn of exec, patch, long and api.
	steps        int
	historyBytes int
	deltas       int
	busyThreads  int
	idleThreads  int
	idleTime     time.Duration

	// These are the probes'. A window is how long each keeps its load up.
	crowd, sandboxes, sleepers int
	window, soak               time.Duration
	pace                       pace
}

var fullSizes = sizes{
	scale: 1, steps: 10, historyBytes: 800_000, deltas: 10_000, busyThreads: 32, idleThreads: 200, idleTime: 10 * time.Second,
	crowd: 500, sandboxes: 200, sleepers: 10_000, window: 30 * time.Second, soak: 30 * time.Minute,
	pace: pace{first: 500 * time.Millisecond, gap: 20 * time.Millisecond, deltas: 250},
}

func (s sizes) scaled(usual time.Duration) time.Duration {
	return time.Duration(float64(usual) * s.scale)
}

func (s sizes) repeats(usual int) int { return int(math.Ceil(float64(usual) * s.scale)) }
