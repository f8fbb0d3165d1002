package session

import (
	"context"
	"path"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type initializeParams struct {
	ClientInfo struct {
		Name string `json:"name"`
	} `json:"clientInfo"`
	Capabilities struct {
		OptOutNotificationMethods []string `json:"optOutNotificationMethods"`
	} `json:"capabilities"`
}

func (x *exchange) initialize(_ context.Context, params *initializeParams) (any, error) {
	if x.initialized {
		return nil, refusal("Already initialized")
	}
	x.initialized, x.terminal = true, params.ClientInfo.Name == "codex-tui"
	x.conn.Mute(params.Capabilities.OptOutNotificationMethods)
	return map[string]string{
		// A client compares this version with its own.
		"userAgent": "spindle/" + translate.ProtocolVersion, "codexHome": "/nonexistent", "platformFamily": "unix", "platformOs": "linux",
	}, nil
}

type listModelsParams struct {
	ModelProvider string `json:"modelProvider"`
	IncludeHidden bool   `json:"includeHidden"`
}

func (x *exchange) listModels(ctx context.Context, params *listModelsParams) (any, error) {
	listed, err := x.api.Models.ListModels(ctx, &spindlev1.ListModelsRequest{ModelProvider: params.ModelProvider})
	return wire.Page[wire.Model]{Data: translate.NewCatalog(listed).Models(params.IncludeHidden)}, err
}

func (x *exchange) listProfiles(context.Context, *wire.Empty) (any, error) {
	return wire.Page[wire.Profile]{Data: x.catalog.Profiles()}, nil
}

type readConfigParams struct {
	Cwd string `json:"cwd"`
}

// readConfig calls every folder trusted. Which ones a thread may have is the operator's choice, and thread/start enforces it.
func (x *exchange) readConfig(_ context.Context, params *readConfigParams) (any, error) {
	defaults := x.catalog.Settings(nil)
	config := map[string]any{
		"model": defaults.Model, "model_provider": defaults.ModelProvider,
		"projects": map[string]any{path.Clean(params.Cwd): map[string]string{"trust_level": "trusted"}},
	}
	return map[string]any{"config": config, "origins": wire.Empty{}, "layers": []wire.Empty{}}, nil
}

type listExtensionsParams struct {
	Cwds []string `json:"cwds"`
}

// maxListedFolders bounds those of one request.
const maxListedFolders = 64

// folders has an empty one if the request names none.
func (p listExtensionsParams) folders(method string) ([]string, error) {
	if len(p.Cwds) > maxListedFolders {
		return nil, refusal("%s takes at most %d cwds", method, maxListedFolders)
	} else if len(p.Cwds) == 0 {
		return []string{""}, nil
	}
	return p.Cwds, nil
}

func (*exchange) writeConfig(context.Context, *wire.Empty) (any, error) {
	return nil, refusal("Spindle's defaults are its operator's, so this choice holds for the current thread only")
}
