package provider

import (
	"cmp"
	"context"
	"net"
	"net/http"

	"google.golang.org/grpc/test/bufconn"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/scripted"
)

// serveScript puts the scripted model at the far end of the provider's
// transport. The connections are in memory, so no port is opened.
func (p *Provider) serveScript() error {
	respond, err := loadScript(p.settings)
	if err != nil {
		return err
	}
	listener := bufconn.Listen(readBufferBytes)
	p.settings.BaseURL = "http://scripted.invalid"
	p.transport.Proxy = nil
	p.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
	p.script = &http.Server{Handler: &scripted.Server{Respond: respond}, ReadHeaderTimeout: connectTimeout}
	p.background.Go(func() { _ = p.script.Serve(listener) }) // It returns only when it is closed.
	return nil
}

func loadScript(settings config.Provider) (respond func(*scripted.Request) scripted.Reply, err error) {
	var script *scripted.Script
	switch {
	case settings.ScriptText != "":
		script, err = scripted.ParseScript(cmp.Or(settings.Script, "script"), settings.ScriptText)
	case settings.Script != "":
		script, err = scripted.LoadScript(settings.Script)
	default:
		return scripted.Echo, nil
	}
	return script.Respond, err
}
