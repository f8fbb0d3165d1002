package wire

// HookChanged tells of a hook's start or end.
type HookChanged struct {
	TurnRef
	Run HookRun `json:"run"`
}

// HookOrigin is what a hook and its runs have in common.
type HookOrigin struct {
	EventName     string `json:"eventName"`
	HandlerType   string `json:"handlerType"`
	Source        string `json:"source"`
	SourcePath    string `json:"sourcePath"`
	StatusMessage string `json:"statusMessage,omitempty"`
	DisplayOrder  int    `json:"displayOrder"`
}

// A HookRun has its start and its end in seconds.
type HookRun struct {
	HookOrigin
	ID            string          `json:"id"`
	ExecutionMode string          `json:"executionMode"`
	Scope         string          `json:"scope"`
	Status        string          `json:"status"`
	StartedAt     int64           `json:"startedAt"`
	CompletedAt   *int64          `json:"completedAt"`
	DurationMS    *int64          `json:"durationMs"`
	Entries       List[HookEntry] `json:"entries"`
}

// A HookEntry is something that a hook has said.
type HookEntry struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// FolderHooks are those of one working folder.
type FolderHooks struct {
	Cwd      string       `json:"cwd"`
	Hooks    List[Hook]   `json:"hooks"`
	Errors   List[Empty]  `json:"errors"`
	Warnings List[string] `json:"warnings"`
}

// A Hook has a command, or a server and a tool.
type Hook struct {
	HookOrigin
	Key                    string `json:"key"`
	Matcher                string `json:"matcher,omitempty"`
	Command                string `json:"command,omitempty"`
	Async                  bool   `json:"async,omitempty"`
	Server                 string `json:"server,omitempty"`
	Tool                   string `json:"tool,omitempty"`
	TimeoutSec             int32  `json:"timeoutSec"`
	AdditionalContextLimit *int32 `json:"additionalContextLimit"`
	Enabled                bool   `json:"enabled"`
	IsManaged              bool   `json:"isManaged"`
	CurrentHash            string `json:"currentHash"`
	TrustStatus            string `json:"trustStatus"`
}
