package batch

import (
	"cmp"

	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An Outcome is what came of a task.
type Outcome string

// All but Error are the model's doing, and final.
const (
	// Passed is a turn that completed, and whose checks passed.
	Passed Outcome = "passed"
	// Unchecked is a turn that completed, and had no checks.
	Unchecked Outcome = "unchecked"
	// Failed is a turn that failed a check, or that the model could not finish.
	Failed Outcome = "failed"
	// Limited is a turn that reached its limit on steps, time, tokens or cost.
	Limited Outcome = "limited"
	// Error is a task that has not had a fair try. The next run gives it another.
	Error Outcome = "error"
)

// Outcomes lists them all.
var Outcomes = []Outcome{Passed, Unchecked, Failed, Limited, Error}

// A Result is one line of a folder's results. Its cost is that of all the attempts, and the rest is of the last.
type Result struct {
	ID      string  `json:"id"`
	Outcome Outcome `json:"outcome"`
	// Code is a turn's error code, such as "check_failed".
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	// Patch is a file's path within the folder. It is empty if nothing was changed.
	Patch string `json:"patch,omitempty"`
	// Warning says why the patch is missing or leaves something out.
	Warning  string  `json:"warning,omitempty"`
	USD      float64 `json:"usd"`
	Tokens   int64   `json:"tokens"`
	Seconds  float64 `json:"seconds"`
	Attempts int     `json:"attempts"`
	Checks   []Check `json:"checks,omitempty"`
	Answer   string  `json:"answer,omitempty"`
	ThreadID string  `json:"thread_id,omitempty"`
	Digest   string  `json:"digest"`
}

// Final reports whether the task needs no further try.
func (r *Result) Final() bool { return r.Outcome != "" && r.Outcome != Error }

// A Check is the evidence of one.
type Check struct {
	Name     string `json:"name"`
	Hidden   bool   `json:"hidden"`
	Status   string `json:"status"`
	ExitCode *int32 `json:"exit_code,omitempty"`
	Output   string `json:"output"`
}

// judge returns a turn's outcome, and whether that is an error that may pass by itself.
func judge(turn *spindlev1.Turn) (_ Outcome, transient bool) {
	switch {
	case turn.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED:
		return Error, false
	case turn.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_COMPLETED && len(turn.GetChecks()) > 0:
		return Passed, false
	case turn.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_COMPLETED:
		return Unchecked, false
	}
	switch turn.GetError().GetCode() {
	case spindlev1.ErrorCode_ERROR_CODE_CHECK_FAILED, spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW, spindlev1.ErrorCode_ERROR_CODE_OUTPUT_LIMIT,
		spindlev1.ErrorCode_ERROR_CODE_OUTPUT_SCHEMA, spindlev1.ErrorCode_ERROR_CODE_CONTENT_FILTERED, spindlev1.ErrorCode_ERROR_CODE_HOOK:
		return Failed, false
	case spindlev1.ErrorCode_ERROR_CODE_STEP_LIMIT, spindlev1.ErrorCode_ERROR_CODE_TIME_LIMIT:
		return Limited, false
	case spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED:
		if turn.GetError().GetBudget() != "tenant" { // That one says nothing of the task.
			return Limited, false
		}
	case spindlev1.ErrorCode_ERROR_CODE_INTERNAL, spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE, spindlev1.ErrorCode_ERROR_CODE_SAMPLER_UNAVAILABLE,
		spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNREACHABLE, spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE,
		spindlev1.ErrorCode_ERROR_CODE_RATE_LIMITED, spindlev1.ErrorCode_ERROR_CODE_STREAM_BROKEN:
		return Error, true
	}
	return Error, false
}

// note records an attempt's turn, and reports whether another attempt may go better.
func (r *Result) note(turn *spindlev1.Turn, spent *spindlev1.Spend) (transient bool) {
	*r = Result{
		ID: r.ID, Digest: r.Digest, Attempts: r.Attempts + 1, USD: r.USD + float64(spent.GetNanoUsd())/1e9, Tokens: r.Tokens + spent.GetTokens(),
		Code: enum.Key(turn.GetError().GetCode()), Message: cmp.Or(turn.GetError().GetMessage(), turn.GetAbortReason()),
		Seconds: float64(turn.GetProfile().GetDurationMs()) / 1000, Answer: turn.GetAnswer(), ThreadID: turn.GetThreadId(),
	}
	for _, run := range turn.GetChecks() {
		r.Checks = append(r.Checks, Check{
			Name: run.GetName(), Hidden: run.GetHidden(), Status: enum.Key(run.GetStatus()), ExitCode: run.ExitCode, Output: run.GetOutput(),
		})
	}
	r.Outcome, transient = judge(turn)
	return transient
}
