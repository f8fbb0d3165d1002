package wire

// An Item is one of the structs that embed ItemHead, or just a head.
type Item interface{ item() }

// ItemHead is what all items have.
type ItemHead struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

func (ItemHead) item() {}

// An ItemEntry is an item of thread/items/list.
type ItemEntry struct {
	Item          Item   `json:"item"`
	TurnID        string `json:"turnId"`
	StartedAtMS   int64  `json:"startedAtMs,omitempty"`
	CompletedAtMS int64  `json:"completedAtMs,omitempty"`
}

// A UserInput is a piece of a user's message.
type UserInput struct {
	Type   string `json:"type"`
	Text   string `json:"text,omitempty"`
	URL    string `json:"url,omitempty"`
	Detail string `json:"detail,omitempty"`
	Name   string `json:"name,omitempty"`
	Path   string `json:"path,omitempty"`
}

// UserMessage is an Item.
type UserMessage struct {
	ItemHead
	ClientID string          `json:"clientId,omitempty"`
	Content  List[UserInput] `json:"content"`
}

// AgentMessage is an Item.
type AgentMessage struct {
	ItemHead
	Text  string `json:"text"`
	Phase string `json:"phase,omitempty"`
}

// Reasoning is an Item.
type Reasoning struct {
	ItemHead
	Summary List[string] `json:"summary"`
	Content List[string] `json:"content"`
}

// CommandExecution is an Item.
type CommandExecution struct {
	ItemHead
	// Command is a program and its arguments, quoted as for a shell.
	Command          string          `json:"command"`
	CommandActions   []CommandAction `json:"commandActions"`
	Cwd              string          `json:"cwd"`
	Source           string          `json:"source"`
	Status           string          `json:"status"`
	ProcessID        string          `json:"processId,omitempty"`
	AggregatedOutput *string         `json:"aggregatedOutput"`
	ExitCode         *int32          `json:"exitCode"`
	DurationMS       *int64          `json:"durationMs"`
}

// A CommandAction says what a command does.
type CommandAction struct {
	Type    string `json:"type"`
	Command string `json:"command"`
}

// FileChange is an Item.
type FileChange struct {
	ItemHead
	Changes List[FileUpdate] `json:"changes"`
	Status  string           `json:"status"`
}

// A FileUpdate is what a patch does to one file.
type FileUpdate struct {
	Path string `json:"path"`
	Kind struct {
		Type     string `json:"type"`
		MovePath string `json:"move_path,omitempty"`
	} `json:"kind"`
	// Diff is unified hunks for an update, and otherwise the file's content.
	Diff string `json:"diff"`
}

// ToolCall is the Item for a tool that has none of its own.
type ToolCall struct {
	ItemHead
	Namespace    string       `json:"namespace,omitempty"`
	Tool         string       `json:"tool"`
	Arguments    any          `json:"arguments"`
	Status       string       `json:"status"`
	ContentItems []ToolOutput `json:"contentItems,omitempty"`
	Success      *bool        `json:"success,omitempty"`
}

// A ToolOutput is a piece of a tool's result.
type ToolOutput struct {
	Type     string  `json:"type"`
	Text     *string `json:"text,omitempty"`
	ImageURL string  `json:"imageUrl,omitempty"`
}

// ReviewMode is the Item that opens or closes a review.
type ReviewMode struct {
	ItemHead
	Review string `json:"review"`
}
