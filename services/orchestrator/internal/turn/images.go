package turn

import (
	"context"
	"fmt"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// storeImages puts those of a model's messages among the blobs, and leaves their hashes in their place.
func (t *runner) storeImages(ctx context.Context, events []*samplerv1.SampleEvent) (err error) {
	for _, event := range events {
		for _, image := range imagesOf(event.GetItemDone().GetItem().GetMessage()) {
			if image.Sha256, err = t.Thread.Blobs.Put(ctx, image.GetData()); err != nil {
				return fmt.Errorf("store the model's image: %w", err)
			}
			image.Size, image.Data = int64(len(image.GetData())), nil
		}
	}
	return nil
}

func imagesOf(message *samplerv1.Message) (images []*spindlev1.Attachment) {
	for _, content := range message.GetContent() {
		if image := content.GetImage(); image != nil {
			images = append(images, image)
		}
	}
	return images
}
