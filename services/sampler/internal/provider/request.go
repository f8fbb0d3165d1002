package provider

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// newRequest also returns the values that no message may repeat.
func (p *Provider) newRequest(ctx context.Context, extra map[string]string, body net.Buffers) (request *http.Request, secrets []string, err error) {
	header, secrets, err := p.header()
	if err != nil {
		return nil, nil, err
	}
	for name, value := range extra {
		if header.Get(name) == "" && httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
			header.Set(name, value)
		}
	}
	request = &http.Request{Method: http.MethodPost, URL: p.url, Header: header, ContentLength: length(body)}
	// GetBody lets the transport start over if a kept connection turns out to be closed.
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(new(slices.Clone(body))), nil }
	request.Body, err = request.GetBody()
	if user := p.url.User; user != nil && header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
		secrets = append(secrets, password)
	}
	return request.WithContext(ctx), secrets, err
}

func (p *Provider) header() (header http.Header, secrets []string, err error) {
	key, err := p.settings.Key(p.id, p.getenv)
	if err != nil {
		return nil, nil, err
	}
	header = http.Header{"Content-Type": {"application/json"}, "Accept": {"text/event-stream"}, "User-Agent": {"spindle"}}
	set := func(name, value string) {
		header.Set(name, value)
		secrets = append(secrets, strings.TrimPrefix(value, "Bearer "))
	}
	for name, value := range p.settings.HTTPHeaders {
		set(name, value)
	}
	for name, variable := range p.settings.EnvHTTPHeaders {
		switch value := strings.TrimSpace(p.getenv(variable)); {
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, nil, fmt.Errorf("%s has a line break or a control character in it: set it to the value of the %s header", variable, name)
		case value != "":
			set(name, value)
		}
	}
	if key != "" {
		p.Format.Authorize(header, key)
	}
	return header, append(secrets, key), nil
}
