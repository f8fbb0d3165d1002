package wire

// Marketplaces answers plugin/list and plugin/installed.
type Marketplaces struct {
	Marketplaces List[Marketplace] `json:"marketplaces"`
}

// A Marketplace has the installed plugins that came from it.
type Marketplace struct {
	Name    string       `json:"name"`
	Plugins List[Plugin] `json:"plugins"`
}

// A Plugin is the summary of one.
type Plugin struct {
	ID            string          `json:"id"`
	Name          string          `json:"name"`
	LocalVersion  string          `json:"localVersion"`
	Keywords      List[string]    `json:"keywords"`
	Source        PluginSource    `json:"source"`
	Installed     bool            `json:"installed"`
	Enabled       bool            `json:"enabled"`
	InstallPolicy string          `json:"installPolicy"`
	AuthPolicy    string          `json:"authPolicy"`
	Interface     PluginInterface `json:"interface"`
}

// A PluginSource says where a plugin's files are.
type PluginSource struct {
	Type string `json:"type"`
}

// A PluginInterface is what a client shows of a plugin.
type PluginInterface struct {
	DisplayName      string       `json:"displayName,omitempty"`
	ShortDescription string       `json:"shortDescription,omitempty"`
	Capabilities     List[string] `json:"capabilities"`
	Screenshots      List[string] `json:"screenshots"`
	ScreenshotURLs   List[string] `json:"screenshotUrls"`
}

// A PluginDetail is a plugin with what it brings.
type PluginDetail struct {
	Summary         Plugin           `json:"summary"`
	MarketplaceName string           `json:"marketplaceName"`
	Description     string           `json:"description"`
	Skills          List[Skill]      `json:"skills"`
	Hooks           List[PluginHook] `json:"hooks"`
	McpServers      List[string]     `json:"mcpServers"`
	Apps            List[Empty]      `json:"apps"`
	AppTemplates    List[Empty]      `json:"appTemplates"`
}

// A PluginHook names one of a plugin's hooks.
type PluginHook struct {
	Key       string `json:"key"`
	EventName string `json:"eventName"`
}
