package settings

import (
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// maxCheckBytes bounds a layer's checks, which every turn's configuration has a copy of.
const maxCheckBytes = 1 << 20

var checksField = fieldAt("checks")

func validateChecks(layer *spindlev1.Settings) error {
	if proto.Size(&spindlev1.Settings{Checks: layer.GetChecks()}) > maxCheckBytes {
		return fault.Invalid("checks", "they may have %d MiB together: put large files in the image", maxCheckBytes>>20)
	}
	return nil
}
