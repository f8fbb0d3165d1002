package wire

// A Thread is a conversation. Its times are in seconds.
type Thread struct {
	ID              string  `json:"id"`
	SessionID       string  `json:"sessionId"`
	ProjectID       *string `json:"projectId"`
	ForkedFromID    string  `json:"forkedFromId,omitempty"`
	ParentThreadID  string  `json:"parentThreadId,omitempty"`
	AgentNickname   string  `json:"agentNickname,omitempty"`
	AgentRole       string  `json:"agentRole,omitempty"`
	Name            string  `json:"name,omitempty"`
	Preview         string  `json:"preview"`
	Cwd             string  `json:"cwd"`
	Model           string  `json:"model"`
	ModelProvider   string  `json:"modelProvider"`
	ReasoningEffort string  `json:"reasoningEffort,omitempty"`
	Ephemeral       bool    `json:"ephemeral"`
	HistoryMode     string  `json:"historyMode"`
	// Source is a name, or a SpawnSource.
	Source     any          `json:"source"`
	CLIVersion string       `json:"cliVersion"`
	CreatedAt  int64        `json:"createdAt"`
	UpdatedAt  int64        `json:"updatedAt"`
	RecencyAt  int64        `json:"recencyAt"`
	Status     ThreadStatus `json:"status"`
	Turns      List[Turn]   `json:"turns"`
}

// A ThreadStatus has flags, if only an empty list of them, exactly when it is active.
type ThreadStatus struct {
	Type        string   `json:"type"`
	ActiveFlags []string `json:"activeFlags,omitzero"`
}

// ThreadBody is a message that holds only a thread.
type ThreadBody struct {
	Thread Thread `json:"thread"`
}

// OpenedThread is the result of thread/start, thread/resume and thread/fork.
type OpenedThread struct {
	Settings
	Thread          Thread        `json:"thread"`
	Sandbox         SandboxPolicy `json:"sandbox"`
	ReasoningEffort string        `json:"reasoningEffort,omitempty"`

	// Only a resumed thread has these.
	InitialTurnsPage     *Page[Turn] `json:"initialTurnsPage,omitempty"`
	TurnsBackwardsCursor string      `json:"turnsBackwardsCursor,omitempty"`
	ItemsBackwardsCursor string      `json:"itemsBackwardsCursor,omitempty"`
}

// The views of a turn's items.
const (
	ViewNotLoaded = "notLoaded"
	ViewSummary   = "summary"
	ViewFull      = "full"
)

// The statuses of turns and items.
const (
	StatusInProgress  = "inProgress"
	StatusCompleted   = "completed"
	StatusFailed      = "failed"
	StatusInterrupted = "interrupted"
	StatusDeclined    = "declined"
)

// A Turn is the work from one input to an answer. Its times are in seconds.
type Turn struct {
	ID          string     `json:"id"`
	Status      string     `json:"status"`
	Items       List[Item] `json:"items"`
	ItemsView   string     `json:"itemsView"`
	Error       *TurnError `json:"error"`
	StartedAt   int64      `json:"startedAt,omitempty"`
	CompletedAt int64      `json:"completedAt,omitempty"`
	DurationMS  *int64     `json:"durationMs,omitempty"`
}

// A TurnError says why a turn, or an attempt within it, failed.
type TurnError struct {
	Message           string `json:"message"`
	AdditionalDetails string `json:"additionalDetails,omitempty"`
	CodexErrorInfo    any    `json:"codexErrorInfo,omitempty"`
}

// A BackgroundTerminal is a command that outlived its call.
type BackgroundTerminal struct {
	ItemID    string `json:"itemId"`
	ProcessID string `json:"processId"`
	Command   string `json:"command"`
	Cwd       string `json:"cwd"`
}
