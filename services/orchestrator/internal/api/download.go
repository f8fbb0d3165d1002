package api

import (
	"cmp"
	"mime"
	"net/http"
	"path"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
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

// serveDownload is Download with the bytes as the body, which no browser takes for a page.
func (s *server) serveDownload(kind spindlev1.DownloadKind) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		request := &spindlev1.DownloadRequest{EnvironmentId: r.PathValue("environment_id"), Kind: kind, Path: r.PathValue("path")}
		if r.URL.RawQuery != "" {
			return fault.New(fault.KindInvalid, "a download takes no parameters")
		}
		if err := accept(r.Context(), request); err != nil {
			return err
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
		err := s.environments.Export(r.Context(), request, write)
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
