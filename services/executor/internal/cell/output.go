package cell

import (
	"encoding/base64"
	"fmt"
	"maps"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/interpreter"
	"github.com/spindle/spindle/services/executor/internal/process"
)

// The images of one result.
const (
	maxImages     = 16
	maxImageBytes = 32 << 20
)

// output is what a script has put out over some time. However much that was, it takes bounded memory.
type output struct {
	text       *process.Buffer
	images     []*spindlev1.Attachment
	imageBytes int
	// stored has JSON, or nothing for a key that was removed.
	stored      map[string]string
	storedBytes int
}

func newOutput() *output { return &output{text: process.NewBuffer(), stored: map[string]string{}} }

func (o *output) add(message interpreter.Message) error {
	switch message.Kind {
	case interpreter.Text:
		o.addLine(message.Text)
	case interpreter.Image:
		data, err := base64.StdEncoding.DecodeString(message.Text)
		if err != nil {
			o.addLine("[An image was left out: its data is not base64.]")
			break
		}
		o.addImage(&spindlev1.Attachment{Data: data, OriginalDetail: message.Name == "original"})
	case interpreter.Store:
		earlier, had := o.stored[message.Name]
		if o.storedBytes += len(message.Text) - len(earlier); !had {
			o.storedBytes += len(message.Name) + 1
		}
		// The script keeps the store within its limit, but not the keys that it has removed.
		if o.stored[message.Name] = message.Text; o.storedBytes > 2*interpreter.MaxStoreBytes {
			return fmt.Errorf("it changed more than %d KiB of the store", 2*interpreter.MaxStoreBytes>>10)
		}
	default:
		return fmt.Errorf("its process sent a message of the kind %.20q", message.Kind)
	}
	return nil
}

func (o *output) addLine(line string) { o.text.Add([]byte(line + "\n")) }

func (o *output) addImage(image *spindlev1.Attachment) {
	if len(o.images) == maxImages || o.imageBytes+len(image.GetData()) > maxImageBytes {
		o.addLine(fmt.Sprintf("[An image was left out: one result may have %d, of %d MiB together.]", maxImages, maxImageBytes>>20))
		return
	}
	o.images, o.imageBytes = append(o.images, image), o.imageBytes+len(image.GetData())
}

func (o *output) append(later *output) {
	o.text.Append(later.text)
	for _, image := range later.images {
		o.addImage(image)
	}
	maps.Copy(o.stored, later.stored)
}

func (o *output) report(maxBytes int64) *executorv1.CollectCellResponse {
	shown := o.text.Peek(maxBytes)
	return &executorv1.CollectCellResponse{Head: shown.Head, OmittedBytes: shown.Omitted, Tail: shown.Tail, Images: o.images, Stored: maps.Clone(o.stored)}
}
