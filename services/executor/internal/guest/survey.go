package guest

import (
	"context"
	"encoding/json"

	"github.com/spindle/spindle/services/executor/internal/changes"
	"github.com/spindle/spindle/services/executor/internal/project"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// startSurvey registers a survey before the next request, which may abandon it, is read.
func (g *guest) startSurvey(request wire.Frame) {
	ctx, cancel := context.WithTimeout(context.Background(), changesTimeout)
	g.surveys.Store(request.ID, cancel)
	go serve(g, request, wire.Survey, func(place project.Place) (changes.Survey, error) {
		defer g.surveys.Delete(request.ID)
		defer cancel()
		return changes.Inspect(ctx, place.Folders()[0], g.env), nil
	})
}

func (g *guest) abandon(request wire.Frame) {
	var id uint32
	_ = json.Unmarshal(request.Body, &id) // No survey has the id zero.
	if cancel, running := g.surveys.Load(id); running {
		cancel.(context.CancelFunc)()
	}
}
