package wire

import "encoding/json"

// Approval is the parameters of item/fileChange/requestApproval, and a part of the other approvals'.
type Approval struct {
	ItemRef
	StartedAtMS int64  `json:"startedAtMs"`
	Reason      string `json:"reason,omitempty"`
}

// CommandApproval is the parameters of item/commandExecution/requestApproval.
type CommandApproval struct {
	Approval
	Kind           string          `json:"kind"`
	Command        string          `json:"command"`
	CommandActions []CommandAction `json:"commandActions"`
	Cwd            string          `json:"cwd"`
	// AvailableDecisions has names, and perhaps a PrefixDecision.
	AvailableDecisions          []any    `json:"availableDecisions"`
	ProposedExecpolicyAmendment []string `json:"proposedExecpolicyAmendment,omitempty"`
}

// A PrefixDecision accepts a command, and later ones that start like it.
type PrefixDecision struct {
	Accept Amendment `json:"acceptWithExecpolicyAmendment"`
}

// An Amendment has the words that those commands start with.
type Amendment struct {
	Prefix []string `json:"execpolicy_amendment"`
}

// PermissionsApproval is the parameters of item/permissions/requestApproval.
type PermissionsApproval struct {
	Approval
	Cwd         string      `json:"cwd"`
	Permissions Permissions `json:"permissions"`
}

// Permissions are asked for, or granted, beyond the sandbox's.
type Permissions struct {
	FileSystem FileSystem `json:"fileSystem,omitzero"`
	Network    struct {
		Enabled bool `json:"enabled"`
	} `json:"network,omitzero"`
}

// FileSystem lists paths in either of two forms.
type FileSystem struct {
	Read    []string `json:"read,omitempty"`
	Write   []string `json:"write,omitempty"`
	Entries []struct {
		Access string `json:"access"`
		Path   struct {
			Path string `json:"path"`
		} `json:"path"`
	} `json:"entries,omitempty"`
}

// UserInputRequest is the parameters of item/tool/requestUserInput.
type UserInputRequest struct {
	ItemRef
	IsBlocking bool         `json:"isBlocking"`
	Questions  List[Prompt] `json:"questions"`
}

// A Prompt is one question to the user.
type Prompt struct {
	ID       string `json:"id"`
	Header   string `json:"header"`
	Question string `json:"question"`
	// IsOther allows an answer in free text.
	IsOther bool     `json:"isOther"`
	Options []Option `json:"options"`
}

// An Option is an answer on offer.
type Option struct {
	Label       string `json:"label"`
	Description string `json:"description"`
}

// A Reply is the result of any request to the client. Each kind has some of the fields.
type Reply struct {
	Decision    json.RawMessage `json:"decision"`
	Permissions Permissions     `json:"permissions"`
	Scope       string          `json:"scope"`
	Answers     map[string]struct {
		Answers []string `json:"answers"`
	} `json:"answers"`
}
