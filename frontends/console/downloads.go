package console

import (
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// shownTypes can run no script.
var shownTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// download has a browser save anything but a picture, unless there is an error.
func (v *visit) download(name string, data []byte, err error) error {
	if err != nil {
		return err
	}
	mediaType := http.DetectContentType(data)
	if !slices.Contains(shownTypes, mediaType) {
		mediaType = "application/octet-stream"
		v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	v.w.Header().Set("Content-Type", mediaType)
	_ = v.send(string(data)) // Nobody is left to tell.
	return nil
}

func downloadBlob(ctx context.Context, v *visit) error {
	blob, err := v.api.Threads.GetBlob(ctx, &spindlev1.GetBlobRequest{ThreadId: v.threadID(), Sha256: v.PathValue("sha256")})
	return v.download(cmp.Or(v.field("name"), v.PathValue("sha256")), blob.GetData(), err)
}

func downloadPatch(ctx context.Context, v *visit) error {
	turn, err := v.api.Threads.GetTurn(ctx, &spindlev1.GetTurnRequest{ThreadId: v.threadID(), TurnId: v.PathValue("turn")})
	for _, diff := range turn.GetDiffs() {
		if diff.GetEnvironmentId() == v.field("environment") {
			patch, err := v.api.Patch(ctx, v.threadID(), diff)
			return v.download(turn.GetId()+".patch", patch, err)
		}
	}
	return cmp.Or(err, status.Error(codes.NotFound, "the turn changed nothing in that environment"))
}

func downloadRequest(ctx context.Context, v *visit) error {
	explanation, err := v.explanation(ctx, true)
	return v.download(fmt.Sprintf("step-%d.json", explanation.GetStep()), explanation.GetBody(), err)
}
