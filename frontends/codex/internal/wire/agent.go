package wire

// CollabCall is the Item for a call that concerns sub-agents.
type CollabCall struct {
	ItemHead
	Tool              string                `json:"tool"`
	Status            string                `json:"status"`
	SenderThreadID    string                `json:"senderThreadId"`
	ReceiverThreadIDs List[string]          `json:"receiverThreadIds"`
	AgentsStates      map[string]AgentState `json:"agentsStates"`
	Prompt            string                `json:"prompt,omitempty"`
	Model             string                `json:"model,omitempty"`
	ReasoningEffort   string                `json:"reasoningEffort,omitempty"`
}

// An AgentState is how a sub-agent stands.
type AgentState struct {
	Status  string `json:"status"`
	Message string `json:"message,omitempty"`
}

// Sleep is an Item.
type Sleep struct {
	ItemHead
	DurationMS int64 `json:"durationMs"`
}

// A SpawnSource is the source of a sub-agent's thread.
type SpawnSource struct {
	SubAgent struct {
		Spawn Spawn `json:"thread_spawn"`
	} `json:"subAgent"`
}

// A Spawn is a sub-agent's place in its tree.
type Spawn struct {
	ParentThreadID string `json:"parent_thread_id"`
	Depth          int32  `json:"depth"`
	Path           string `json:"agent_path"`
	Nickname       string `json:"agent_nickname"`
	Role           string `json:"agent_role"`
}

// A Goal keeps a thread at work. Its times are in seconds.
type Goal struct {
	ThreadID        string `json:"threadId"`
	Objective       string `json:"objective"`
	Status          string `json:"status"`
	TokenBudget     int64  `json:"tokenBudget,omitempty"`
	TokensUsed      int64  `json:"tokensUsed"`
	TimeUsedSeconds int64  `json:"timeUsedSeconds"`
	CreatedAt       int64  `json:"createdAt"`
	UpdatedAt       int64  `json:"updatedAt"`
}

// GoalBody is a message that holds only a goal, or none.
type GoalBody struct {
	Goal *Goal `json:"goal"`
}

// GoalUpdated is the notification thread/goal/updated.
type GoalUpdated struct {
	GoalBody
	ThreadID string `json:"threadId"`
	TurnID   string `json:"turnId,omitempty"`
}
