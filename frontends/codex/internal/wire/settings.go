package wire

import (
	"encoding/json"
	"errors"
)

// An ApprovalPolicy has either a name or granular switches.
type ApprovalPolicy struct {
	Name     string    `json:"-"`
	Granular *Granular `json:"granular"`
}

// Granular switches kinds of question on.
type Granular struct {
	SandboxApproval    bool `json:"sandbox_approval"`
	RequestPermissions bool `json:"request_permissions"`
	Rules              bool `json:"rules"`
	MCPElicitations    bool `json:"mcp_elicitations"`
}

type granularPolicy ApprovalPolicy

// MarshalJSON implements json.Marshaler.
func (p ApprovalPolicy) MarshalJSON() ([]byte, error) {
	if p.Granular == nil {
		return json.Marshal(p.Name)
	}
	return json.Marshal(granularPolicy(p))
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *ApprovalPolicy) UnmarshalJSON(value []byte) error {
	if json.Unmarshal(value, &p.Name) == nil || json.Unmarshal(value, (*granularPolicy)(p)) == nil && p.Granular != nil {
		return nil
	}
	return errors.New(`approvalPolicy must be a name or {"granular": {...}}`)
}

// A SandboxPolicy is a mode with its options.
type SandboxPolicy struct {
	Type string `json:"type"`
	// NetworkAccess is a boolean, except in a type that the gateway refuses.
	NetworkAccess any      `json:"networkAccess,omitempty"`
	WritableRoots []string `json:"writableRoots,omitempty"`
}

// A CollaborationMode carries a model and an effort, which win over any given beside it.
type CollaborationMode struct {
	Mode     string `json:"mode"`
	Settings struct {
		Model                 string `json:"model"`
		ReasoningEffort       string `json:"reasoning_effort,omitempty"`
		DeveloperInstructions Given  `json:"developer_instructions,omitempty"`
	} `json:"settings"`
}

// Overrides are the settings that come with a request about a thread or a turn. Each method has some of them.
type Overrides struct {
	Cwd                   string             `json:"cwd"`
	Model                 string             `json:"model"`
	ModelProvider         string             `json:"modelProvider"`
	Effort                string             `json:"effort"`
	CollaborationMode     *CollaborationMode `json:"collaborationMode"`
	ApprovalPolicy        *ApprovalPolicy    `json:"approvalPolicy"`
	ApprovalsReviewer     string             `json:"approvalsReviewer"`
	Sandbox               string             `json:"sandbox"`
	SandboxPolicy         *SandboxPolicy     `json:"sandboxPolicy"`
	BaseInstructions      string             `json:"baseInstructions"`
	DeveloperInstructions string             `json:"developerInstructions"`
	// Permissions names a profile.
	Permissions string `json:"permissions"`
	// Config has keys of Codex's config.toml, dotted or nested.
	Config map[string]any `json:"config"`

	// Spindle has nothing like the rest.
	Personality             string   `json:"personality"`
	ServiceTier             string   `json:"serviceTier"`
	ServiceTierForTurn      string   `json:"serviceTierForTurn"`
	Summary                 string   `json:"summary"`
	RuntimeWorkspaceRoots   []string `json:"runtimeWorkspaceRoots"`
	MultiAgentMode          Given    `json:"multiAgentMode"`
	SelectedCapabilityRoots Given    `json:"selectedCapabilityRoots"`
	ExperimentalRawEvents   Given    `json:"experimentalRawEvents"`
}

// Settings are a thread's, as every message that reports them has them.
type Settings struct {
	Cwd               string         `json:"cwd"`
	Model             string         `json:"model"`
	ModelProvider     string         `json:"modelProvider"`
	ApprovalPolicy    ApprovalPolicy `json:"approvalPolicy"`
	ApprovalsReviewer string         `json:"approvalsReviewer"`
	// ActivePermissionProfile is nil if the sandbox has more than its mode gives.
	ActivePermissionProfile *Profile `json:"activePermissionProfile,omitempty"`
}

// A Profile names a sandbox mode without options, or a server's permission profile.
type Profile struct {
	ID          string `json:"id"`
	Description string `json:"description,omitempty"`
	Allowed     bool   `json:"allowed,omitempty"`
}

// ThreadSettings are a thread's, after a change.
type ThreadSettings struct {
	Settings
	Effort            string            `json:"effort,omitempty"`
	SandboxPolicy     SandboxPolicy     `json:"sandboxPolicy"`
	CollaborationMode CollaborationMode `json:"collaborationMode"`
}

// A Model is an entry of model/list.
type Model struct {
	ID                        string             `json:"id"`
	Model                     string             `json:"model"`
	DisplayName               string             `json:"displayName"`
	Description               string             `json:"description"`
	Hidden                    bool               `json:"hidden"`
	IsDefault                 bool               `json:"isDefault"`
	InputModalities           []string           `json:"inputModalities"`
	DefaultReasoningEffort    string             `json:"defaultReasoningEffort"`
	SupportedReasoningEfforts List[EffortOption] `json:"supportedReasoningEfforts"`
}

// An EffortOption is a reasoning effort that a model takes.
type EffortOption struct {
	ReasoningEffort string `json:"reasoningEffort"`
	Description     string `json:"description"`
}
