// Package picture makes sure, before an image is stored, that providers will take it.
package picture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"github.com/disintegration/imaging"
	_ "golang.org/x/image/webp" // The other formats come with imaging.
	"golang.org/x/sync/semaphore"
)

const (
	// MaxInputBytes bounds an image as it is given.
	MaxInputBytes = 64 << 20
	// maxStoredBytes stays under providers' 5 MB once it is in base64.
	maxStoredBytes = 3_700_000
	maxInputPixels = 64 << 20
	patchPixels    = 32 * 32
	jpegQuality    = 85
)

// A Detail bounds the resolution that a model is shown.
type Detail struct{ side, patches float64 }

// The details that models know.
var (
	High     = Detail{side: 2000, patches: 2500}
	Original = Detail{side: 6000, patches: 10_000}
)

// decoding bounds the memory of all the images that are being decoded, in pixels.
var decoding = semaphore.NewWeighted(2 * maxInputPixels)

// Prepare returns an image unchanged if it is within bounds, and otherwise scaled down.
// Its errors say what is wrong with the image.
func Prepare(ctx context.Context, data []byte, detail Detail) (prepared []byte, mediaType string, err error) {
	data = withoutDamagedExtras(data)
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || !slices.Contains([]string{"png", "jpeg", "gif", "webp"}, format) {
		return nil, "", errors.New("it is not a PNG, JPEG, GIF or WebP image: convert it to one of those")
	}
	pixels := int64(config.Width) * int64(config.Height)
	if pixels <= 0 || pixels > maxInputPixels {
		return nil, "", fmt.Errorf("it is %d by %d pixels, and the limit is %d megapixels", config.Width, config.Height, maxInputPixels>>20)
	}
	if err := decoding.Acquire(ctx, pixels); err != nil {
		return nil, "", err
	}
	defer decoding.Release(pixels)
	decoded, err := imaging.Decode(bytes.NewReader(data), imaging.AutoOrientation(true))
	if err != nil {
		return nil, "", fmt.Errorf("the image is damaged: %w", err)
	}
	scale := min(1, detail.side/float64(max(config.Width, config.Height)), math.Sqrt(detail.patches*patchPixels/float64(pixels)))
	// A GIF may be animated, which providers refuse.
	if scale == 1 && len(data) <= maxStoredBytes && format != "gif" {
		return data, "image/" + format, nil
	}
	return shrink(decoded, scale, format != "jpeg")
}

// shrink encodes ever smaller until the result fits. A lossless original gets one try at staying so.
func shrink(original image.Image, scale float64, lossless bool) (data []byte, mediaType string, err error) {
	for size := original.Bounds().Size(); ; scale *= 0.8 {
		scaled := imaging.Resize(original, max(1, int(float64(size.X)*scale)), max(1, int(float64(size.Y)*scale)), imaging.CatmullRom)
		var encoded bytes.Buffer
		if lossless {
			if err := imaging.Encode(&encoded, scaled, imaging.PNG); err != nil || encoded.Len() <= maxStoredBytes {
				return encoded.Bytes(), "image/png", err
			}
			lossless = false
			encoded.Reset()
		}
		opaque := imaging.Overlay(imaging.New(scaled.Rect.Dx(), scaled.Rect.Dy(), color.White), scaled, image.Point{}, 1)
		if err := imaging.Encode(&encoded, opaque, imaging.JPEG, imaging.JPEGQuality(jpegQuality)); err != nil || encoded.Len() <= maxStoredBytes {
			return encoded.Bytes(), "image/jpeg", err
		}
	}
}
