package wire

// An AutoReview is the start or the end of Guardian's review of a call.
type AutoReview struct {
	TurnRef
	ReviewID       string         `json:"reviewId"`
	TargetItemID   string         `json:"targetItemId"`
	StartedAtMS    int64          `json:"startedAtMs"`
	CompletedAtMS  int64          `json:"completedAtMs,omitempty"`
	DecisionSource string         `json:"decisionSource,omitempty"`
	Review         Verdict        `json:"review"`
	Action         map[string]any `json:"action"`
}

// A Verdict is how a review stands.
type Verdict struct {
	Status            string `json:"status"`
	RiskLevel         string `json:"riskLevel,omitempty"`
	UserAuthorization string `json:"userAuthorization,omitempty"`
	Rationale         string `json:"rationale,omitempty"`
}

// WebSearch is an Item.
type WebSearch struct {
	ItemHead
	Query  string `json:"query"`
	Action struct {
		Type    string   `json:"type"`
		Queries []string `json:"queries"`
	} `json:"action"`
	Results []WebSource `json:"results,omitempty"`
}

// A WebSource is a page that a search has found.
type WebSource struct {
	URL   string `json:"url"`
	Title string `json:"title"`
}

// ImageGeneration is an Item.
type ImageGeneration struct {
	ItemHead
	Status        string `json:"status"`
	RevisedPrompt string `json:"revisedPrompt,omitempty"`
	SavedPath     string `json:"savedPath,omitempty"`
	// Result would be the picture in base64, and is always empty: items are told again with each read of the history.
	Result string `json:"result"`
}
