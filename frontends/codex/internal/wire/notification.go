package wire

// StatusChanged is the parameters of thread/status/changed.
type StatusChanged struct {
	ThreadID string       `json:"threadId"`
	Status   ThreadStatus `json:"status"`
}

// NameUpdated is the parameters of thread/name/updated.
type NameUpdated struct {
	ThreadID   string `json:"threadId"`
	ThreadName string `json:"threadName,omitempty"`
}

// SettingsUpdated is the parameters of thread/settings/updated.
type SettingsUpdated struct {
	ThreadID       string         `json:"threadId"`
	ThreadSettings ThreadSettings `json:"threadSettings"`
}

// TurnChanged is the parameters of turn/started and turn/completed.
type TurnChanged struct {
	ThreadID string `json:"threadId"`
	Turn     Turn   `json:"turn"`
}

// ItemStarted is the parameters of item/started.
type ItemStarted struct {
	TurnRef
	Item        Item  `json:"item"`
	StartedAtMS int64 `json:"startedAtMs"`
}

// ItemCompleted is the parameters of item/completed.
type ItemCompleted struct {
	TurnRef
	Item          Item  `json:"item"`
	CompletedAtMS int64 `json:"completedAtMs"`
}

// Delta is the parameters of every notification that adds text to an item.
type Delta struct {
	ItemRef
	Delta        string `json:"delta"`
	SummaryIndex *int   `json:"summaryIndex,omitempty"`
	ContentIndex *int   `json:"contentIndex,omitempty"`
}

// DiffUpdated is the parameters of turn/diff/updated.
type DiffUpdated struct {
	TurnRef
	Diff string `json:"diff"`
}

// PlanUpdated is the parameters of turn/plan/updated.
type PlanUpdated struct {
	TurnRef
	Explanation string         `json:"explanation,omitempty"`
	Plan        List[PlanStep] `json:"plan"`
}

// A PlanStep is a line of a plan.
type PlanStep struct {
	Step   string `json:"step"`
	Status string `json:"status"`
}

// UsageUpdated is the parameters of thread/tokenUsage/updated.
type UsageUpdated struct {
	TurnRef
	TokenUsage TokenUsage `json:"tokenUsage"`
}

// TokenUsage has the last step's tokens, and the sum so far.
type TokenUsage struct {
	Last               Tokens `json:"last"`
	Total              Tokens `json:"total"`
	ModelContextWindow int64  `json:"modelContextWindow,omitempty"`
}

// Tokens are counted as the provider reported them.
type Tokens struct {
	Input           int64 `json:"inputTokens"`
	CachedInput     int64 `json:"cachedInputTokens"`
	Output          int64 `json:"outputTokens"`
	ReasoningOutput int64 `json:"reasoningOutputTokens"`
	Total           int64 `json:"totalTokens"`
}

// Failure is the parameters of error.
type Failure struct {
	TurnRef
	Error     *TurnError `json:"error"`
	WillRetry bool       `json:"willRetry"`
}

// Warning is the parameters of warning.
type Warning struct {
	ThreadID string `json:"threadId,omitempty"`
	Message  string `json:"message"`
}

// RequestResolved is the parameters of serverRequest/resolved.
type RequestResolved struct {
	ThreadID  string `json:"threadId"`
	RequestID string `json:"requestId"`
}
