// Package imagegen gives the model image_gen.imagegen. The provider's model that draws is asked in an errand, so its
// key stays in the sampler, the picture is paid for from the turn's budgets, and a new owner does not order it again.
package imagegen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/errand"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/attachments"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/picture"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/transcript"
)

const (
	kind = "image_generation"
	// folder is where pictures are saved, below the folder in which commands start.
	folder = "generated_images"

	maxReferences, maxPromptBytes = 5, 32_000
	// maxItemsSearched bounds the look back for the thread's last images.
	maxItemsSearched         = 1000
	drawTimeout, saveTimeout = 5 * time.Minute, 30 * time.Second
)

type args struct {
	Prompt     string   `json:"prompt" jsonschema:"What to draw, or how to change the images that are given: subject, style, layout and any text, in full."`
	Paths      []string `json:"referenced_image_paths,omitempty" jsonschema:"Image files to edit or to draw from."`
	LastImages int      `json:"num_last_images_to_include,omitempty" jsonschema:"Use so many of this thread's newest images too. With the files, there may be five."`
	extension.InEnvironment
}

type drawing struct {
	errands errand.Runner
	history transcript.History
	turn    *extension.Turn
}

// Extension offers the tool where the provider has a model that draws, and the requirements allow that.
func Extension(errands errand.Runner, history transcript.History) extension.Extension {
	function := extension.NewFunction[args]("imagegen", "Draws a picture from a description, or edits pictures. It takes a while, and costs money. "+
		"You and the user are shown the result, which is also saved in the workspace. In a script, pass it to generatedImage().").
		In("image_gen", "Makes pictures.")
	return func(registry *extension.Registry) {
		registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
			model := turn.Model.GetImageModel()
			if model == "" || !settings.On(turn.Settings.GetFeatures().ImageGeneration) || !settings.AllowsModel(turn.Requirements, turn.Model.GetProvider(), model) {
				return nil
			}
			run := function.Bind(drawing{errands, history, turn}.run)
			return []extension.Tool{{Spec: function.Spec(turn), Returns: "{ image_url: string; output_hint: string }", Run: run}}
		})
	}
}

func (d drawing) run(ctx context.Context, call extension.Call, asked args) (*spindlev1.ToolResult, error) {
	var in *sandbox.Sandbox
	switch {
	case strings.TrimSpace(asked.Prompt) == "" || len(asked.Prompt) > maxPromptBytes:
		return nil, fmt.Errorf("the prompt must have 1 to %d bytes", maxPromptBytes)
	case asked.LastImages < 0 || asked.LastImages > maxReferences-len(asked.Paths):
		return nil, fmt.Errorf("a picture can start from at most %d others", maxReferences)
	case len(d.turn.Sandboxes) > 0:
		selected, err := d.turn.Sandboxes.Select(asked.EnvironmentID)
		if err != nil {
			return nil, err
		}
		in = &selected
	case len(asked.Paths) > 0:
		return nil, errors.New("this thread has no files")
	}
	data, err := d.draw(ctx, call, in, asked)
	if err != nil {
		return nil, fmt.Errorf("no picture was made: %w", err)
	}
	shown, err := attachments.StoreImage(ctx, d.turn.Blobs, &spindlev1.Attachment{Data: data})
	if err != nil {
		return nil, fmt.Errorf("the provider's picture cannot be used: %w", err)
	}
	made := &spindlev1.GeneratedImage{Image: &spindlev1.Attachment{Name: call.ID + ".png", Size: int64(len(data)), MediaType: "image/png"}}
	if made.Image.Sha256, err = d.turn.Blobs.Put(ctx, data); err != nil {
		return nil, err
	}
	made.Path, err = save(ctx, call, in, made.GetImage().GetName(), data)
	hint := "The picture is saved as " + made.GetPath() + ". Move it if it belongs elsewhere."
	if ctx.Err() != nil || errors.Is(err, fault.ErrFenced) {
		return nil, errors.Join(context.Cause(ctx), err)
	} else if err != nil { // It has been paid for, and the user can still fetch it.
		hint = "The picture is not saved in the workspace: " + err.Error() + "."
	}
	result := extension.TextResult(hint, extension.ImagePart(shown))
	result.Detail = &spindlev1.ToolResult_GeneratedImage{GeneratedImage: made}
	return result, nil
}

func (d drawing) draw(ctx context.Context, call extension.Call, in *sandbox.Sandbox, asked args) ([]byte, error) {
	outcome, err := errand.Run(ctx, d.errands, d.turn, errand.Errand{
		Key: errand.KeyOf(d.turn.Key.Tenant, kind, call.ID), Errand: &spindlev1.Errand{Kind: kind},
		Settings: &spindlev1.Settings{Model: d.turn.Model.GetImageModel()}, Timeout: drawTimeout,
		Input: func(ctx context.Context, blobs extension.Blobs) (*spindlev1.Input, error) {
			input := errand.Text(asked.Prompt, nil)
			references, err := d.references(ctx, in, asked)
			if err != nil {
				return nil, err
			}
			for _, data := range references {
				input.Parts = append(input.Parts, extension.ImagePart(&spindlev1.Attachment{Data: data}))
			}
			return input, attachments.Store(ctx, extension.Thread{Blobs: blobs}, input.GetParts())
		},
	})
	if err == nil {
		err = outcome.Err()
	}
	if err != nil {
		return nil, err
	}
	for _, message := range outcome.Messages {
		if images := message.GetImages(); len(images) > 0 {
			return outcome.Blobs.Get(ctx, images[0].GetSha256())
		}
	}
	return nil, errors.New("the provider answered without one")
}

// references returns the thread's last images, oldest first, and then the files.
func (d drawing) references(ctx context.Context, in *sandbox.Sandbox, asked args) (images [][]byte, _ error) {
	hashes, err := d.lastImages(ctx, asked.LastImages)
	if err != nil {
		return nil, err
	}
	for _, hash := range slices.Backward(hashes) {
		data, err := d.turn.Blobs.Get(ctx, hash)
		if err != nil {
			return nil, err
		}
		images = append(images, data)
	}
	for _, name := range asked.Paths {
		data, err := in.ReadFile(ctx, name, picture.MaxInputBytes)
		if err == nil {
			data, _, err = picture.Prepare(ctx, data, picture.High)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		images = append(images, data)
	}
	return images, nil
}

// lastImages names the newest, first. One that a script has passed on counts once.
func (d drawing) lastImages(ctx context.Context, count int) (hashes []string, _ error) {
	if count == 0 {
		return nil, nil
	}
	searched := 0
	for item, err := range d.history.RecentItems(ctx, d.turn.Key) {
		if err != nil {
			return nil, err
		} else if searched++; searched > maxItemsSearched {
			break
		}
		for _, part := range slices.Backward(slices.Concat(item.GetUserMessage().GetParts(), item.GetToolResult().GetParts())) {
			if hash := part.GetImage().GetSha256(); hash != "" && !slices.Contains(hashes, hash) {
				if hashes = append(hashes, hash); len(hashes) == count {
					return hashes, nil
				}
			}
		}
	}
	return nil, fmt.Errorf("the thread has only %d recent images", len(hashes))
}

// save writes with the turn's own permissions, as a command would, and returns the file's path.
func save(ctx context.Context, call extension.Call, in *sandbox.Sandbox, name string, data []byte) (string, error) {
	if in == nil {
		return "", errors.New("the thread has none")
	} else if permission.Mode(in.Permissions()) == permission.ReadOnly {
		return "", errors.New("that is read-only")
	}
	file := path.Join(folder, name) // The name is Spindle's own, and needs no quotes.
	process, err := in.Exec(ctx, call.Effect(), &executorv1.ExecRequest{
		Command: "mkdir -p " + folder + " && cat >" + file, Yield: durationpb.New(saveTimeout), KillOnYield: true, Filter: &executorv1.Filter{Input: data},
	}, io.Discard)
	if err != nil {
		return "", err
	} else if process.GetTimedOut() || process.GetExitCode() != 0 {
		return "", fmt.Errorf("it could not be written (%s)", text.Head(text.OneLine(text.FromBytes(process.GetErrors())), 300))
	}
	return path.Join(in.Environment().GetCwd(), file), nil
}
