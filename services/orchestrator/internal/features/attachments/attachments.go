// Package attachments brings images and files into a thread: from its inputs,
// and from its workspace through view_image. The log holds only their hashes.
package attachments

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/picture"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

// maxImageBytesPerInput keeps one message within what a provider takes in a request.
const maxImageBytesPerInput = 32 << 20

type viewArgs struct {
	Path   string `json:"path" jsonschema:"The image file: PNG, JPEG, GIF or WebP."`
	Detail string `json:"detail,omitempty" jsonschema:"original keeps more of a large image's resolution. The default is high."`
	extension.InEnvironment
}

// Register admits attachments, and offers view_image to models that can see.
func Register(registry *extension.Registry) {
	registry.Admitters = append(registry.Admitters, admit)
	view := extension.NewFunction[viewArgs]("view_image", "Shows you an image file from the sandbox.",
		func(schema *jsonschema.Schema) { schema.Properties["detail"].Enum = []any{"high", "original"} })
	registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
		if len(turn.Sandboxes) == 0 || !turn.Model.GetAcceptsImages() {
			return nil
		}
		run := view.Bind(func(ctx context.Context, _ extension.Call, args viewArgs) (*spindlev1.ToolResult, error) {
			return viewImage(ctx, turn, args)
		})
		return []extension.Tool{{Spec: view.Spec(turn), Parallel: extension.Always, Returns: "{ image_url: string }", Run: run}}
	})
}

func admit(ctx context.Context, thread extension.Thread, input *spindlev1.Input) error {
	return Store(ctx, thread, input.GetParts())
}

// Store puts the images and files of some parts among a thread's blobs, and leaves their hashes in their place.
func Store(ctx context.Context, thread extension.Thread, parts []*spindlev1.Part) (err error) {
	var imageBytes int64
	for i, part := range parts {
		switch kind := part.GetKind().(type) {
		case *spindlev1.Part_Image:
			kind.Image, err = StoreImage(ctx, thread.Blobs, kind.Image)
			if imageBytes += kind.Image.GetSize(); imageBytes > maxImageBytesPerInput {
				err = fault.New(fault.KindInvalid, "an input's images may have %d MiB together, once they are scaled down", maxImageBytesPerInput>>20)
			}
			err = fault.Within("image", err)
		case *spindlev1.Part_File:
			kind.File, err = storeFile(ctx, thread, kind.File)
			err = fault.Within("file", err)
		}
		if err != nil {
			return fault.Within(fmt.Sprintf("parts[%d]", i), err)
		}
	}
	return nil
}

// StoreImage checks an image, scales it down if need be, and keeps it among the blobs.
func StoreImage(ctx context.Context, blobs extension.Blobs, given *spindlev1.Attachment) (*spindlev1.Attachment, error) {
	detail := picture.High
	if given.GetOriginalDetail() {
		detail = picture.Original
	}
	data, mediaType, err := picture.Prepare(ctx, given.GetData(), detail)
	if err != nil {
		return nil, fault.New(fault.KindInvalid, "%v", err)
	}
	stored := &spindlev1.Attachment{Name: given.GetName(), Size: int64(len(data)), MediaType: mediaType, OriginalDetail: given.GetOriginalDetail()}
	stored.Sha256, err = blobs.Put(ctx, data)
	return stored, err
}

func storeFile(ctx context.Context, thread extension.Thread, given *spindlev1.Attachment) (_ *spindlev1.Attachment, err error) {
	name := given.GetName()
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
		return nil, fault.Invalid("name", "give the file a name, without folders")
	}
	if len(thread.Environments) == 0 {
		return nil, fault.New(fault.KindInvalid, "the thread has no environment to put a file in")
	}
	stored := &spindlev1.Attachment{Name: name, Size: int64(len(given.GetData()))}
	if stored.Sha256, err = thread.Blobs.Put(ctx, given.GetData()); err != nil {
		return nil, err
	}
	stored.Path = sandbox.InputPath(stored)
	return stored, nil
}

func viewImage(ctx context.Context, turn *extension.Turn, args viewArgs) (*spindlev1.ToolResult, error) {
	if args.Detail != "" && args.Detail != "high" && args.Detail != "original" {
		return nil, errors.New(`detail must be "high" or "original"`)
	}
	in, err := turn.Sandboxes.Select(args.EnvironmentID)
	if err != nil {
		return nil, err
	}
	data, err := in.ReadFile(ctx, args.Path, picture.MaxInputBytes)
	if err != nil {
		return nil, err
	}
	original := args.Detail == "original" && turn.Model.GetAcceptsOriginalImageDetail()
	image, err := StoreImage(ctx, turn.Blobs, &spindlev1.Attachment{Name: args.Path, Data: data, OriginalDetail: original})
	if err != nil {
		return nil, fmt.Errorf("cannot show %s: %w", args.Path, err)
	}
	return &spindlev1.ToolResult{Parts: []*spindlev1.Part{extension.ImagePart(image)}}, nil
}
