package wire

// FolderSkills are those on offer in one working folder.
type FolderSkills struct {
	Cwd    string           `json:"cwd"`
	Skills List[Skill]      `json:"skills"`
	Errors List[SkillError] `json:"errors"`
}

// A Skill is one that a message may mention.
type Skill struct {
	Name             string `json:"name"`
	Description      string `json:"description"`
	ShortDescription string `json:"shortDescription,omitempty"`
	Path             string `json:"path"`
	Scope            string `json:"scope"`
	Enabled          bool   `json:"enabled"`
}

// A SkillError is a file that is broken.
type SkillError struct {
	Path    string `json:"path"`
	Message string `json:"message"`
}
