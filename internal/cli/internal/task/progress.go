package task

import (
	"net/url"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/output"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// HasSystem reports whether making an environment may take a pull, or a script's run.
func HasSystem(spec *spindlev1.EnvironmentSpec) bool {
	return spec.GetImage() != nil || spec.GetSetup() != nil
}

// ShowCreation shows how far the call that makes an environment has come.
func ShowCreation(api *client.Client, spec *spindlev1.EnvironmentSpec) (stop func()) {
	doing := "preparing the environment"
	if address, err := url.Parse(spec.GetGit().GetUrl()); err == nil && spec.GetGit() != nil {
		address.User = nil
		output.Remark(terminal.Dim, "cloning", address.String())
		doing = "cloning"
	}
	if HasSystem(spec) {
		output.Remark(terminal.Dim, "preparing", "the environment")
	}
	return ShowSending(api, int64(len(spec.GetUpload().GetArchive())), doing)
}

// ShowSending shows the upload of so many bytes, and then the wait for what the server does with them.
func ShowSending(api *client.Client, size int64, then string) (stop func()) {
	before := api.BytesSent()
	return output.Progress(func() terminal.Stage {
		if sent := api.BytesSent() - before; sent < size {
			return terminal.Stage{Doing: "uploading", Done: sent, Total: size}
		}
		return terminal.Stage{Doing: then}
	})
}
