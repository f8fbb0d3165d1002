// Package memory has what the store and the feature share of agents' memories.
package memory

import (
	"time"

	"github.com/google/uuid"

	storedv1 "github.com/spindle/spindle/proto/spindle/stored/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// The kinds of memory.
const (
	Note     = spindlev1.MemoryKind_MEMORY_KIND_NOTE
	Handbook = spindlev1.MemoryKind_MEMORY_KIND_HANDBOOK
	Summary  = spindlev1.MemoryKind_MEMORY_KIND_SUMMARY
)

// longestMergeDelay lets the notes of many threads share a merge.
const longestMergeDelay = 10 * time.Minute

// A Scope is whose memories some are. The threads that run no agent have one too.
type Scope struct {
	Tenant uuid.UUID
	Agent  string
}

// A Filter selects a page of a tenant's memories. Its zero values select all.
type Filter struct {
	Agent *string
	Kind  spindlev1.MemoryKind
	// Before is the id of the previous page's last.
	Before uuid.UUID
	Limit  int32
}

// A Job makes a note of some turns of a thread or, if it has no thread, merges its scope's notes.
type Job struct {
	Scope
	Thread uuid.UUID
	Turns  []uuid.UUID
	Plan   *storedv1.MemoryPlan
	// Run names its errand. Whatever outdates that errand's input changes it, and a job of an earlier run can store nothing.
	Run      uuid.UUID
	Failures int32
}

// IdleTime returns how long a thread must rest before it is read.
func IdleTime(plan *storedv1.MemoryPlan) time.Duration {
	return time.Duration(plan.GetSettings().GetMinRolloutIdleHours() * float64(time.Hour))
}

// MergeDelay returns how long a new note waits for a merge.
func MergeDelay(plan *storedv1.MemoryPlan) time.Duration {
	return min(IdleTime(plan), longestMergeDelay)
}
