package api

import (
	"cmp"
	"context"
	"mime"
	"net/http"
	"path"
	"time"

	"google.golang.org/grpc"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	downloadFile    = spindlev1.DownloadKind_DOWNLOAD_KIND_FILE
	downloadArchive = spindlev1.DownloadKind_DOWNLOAD_KIND_ARCHIVE
	downloadPatch   = spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH
)

// downloadRoutes has the kind that each route serves.
var downloadRoutes = map[string]spindlev1.DownloadKind{
	"GET /v1/environments/{environment_id}/files/{path...}":   downloadFile,
	"GET /v1/environments/{environment_id}/archive":           downloadArchive,
	"GET /v1/environments/{environment_id}/archive/{path...}": downloadArchive,
	"GET /v1/environments/{environment_id}/patch":             downloadPatch,
}

func (s *environmentService) Download(request *spindlev1.DownloadRequest, stream grpc.ServerStreamingServer[spindlev1.DownloadResponse]) error {
	return s.download(stream.Context(), request, func(data []byte) error { return stream.Send(&spindlev1.DownloadResponse{Data: data}) })
}

func (c *Config) download(ctx context.Context, request *spindlev1.DownloadRequest, write func([]byte) error) error {
	if err := accept(ctx, request); err != nil {
		return err
	}
	if request.GetKind() == downloadPatch && request.GetPath() != "" {
		return fault.Invalid("path", "a patch is of the whole workspace")
	}
	tenant := auth.From(ctx).Tenant
	environment, err := c.Store.Environment(ctx, tenant, request.GetEnvironmentId())
	if err != nil {
		return err
	}
	if err := checkSpec(ctx, environment.Proto.GetSpec()); err != nil {
		return err
	}
	return c.Executor.Export(ctx, tenant, environment, request, write)
}

// serveDownload is Download with the bytes as the body, which no browser takes for a page.
func (s *server) serveDownload(kind spindlev1.DownloadKind) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		request := &spindlev1.DownloadRequest{EnvironmentId: r.PathValue("environment_id"), Kind: kind, Path: r.PathValue("path")}
		if r.URL.RawQuery != "" {
			return fault.New(fault.KindInvalid, "a download takes no parameters")
		}
		begun := false
		write := func(data []byte) error {
			if !begun {
				begun = true
				w.Header().Set("Content-Type", "application/octet-stream")
				w.Header().Set("X-Content-Type-Options", "nosniff")
				w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": downloadName(request)}))
			}
			if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
				return err
			}
			_, err := w.Write(data)
			return err
		}
		err := s.download(r.Context(), request, write)
		if err == nil {
			_ = write(nil) // An empty file has its headers too.
		} else if begun {
			panic(http.ErrAbortHandler) // So that the client does not take the part for the whole.
		}
		return err
	}
}

func downloadName(request *spindlev1.DownloadRequest) string {
	name := path.Base(cmp.Or(request.GetPath(), request.GetEnvironmentId()))
	return name + map[spindlev1.DownloadKind]string{downloadArchive: ".tar.gz", downloadPatch: ".patch"}[request.GetKind()]
}
