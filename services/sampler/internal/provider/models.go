package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/config"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

const (
	// listFreshFor is how long a provider's list of models is used before it is asked for again.
	listFreshFor = 5 * time.Minute
	listTimeout  = 30 * time.Second
	// firstListWait is how long someone who asks for the catalog waits for the provider's part of it.
	firstListWait = 2 * time.Second
	maxListBytes  = 32 << 20
)

// A listing is the state of the provider's own list of models.
type listing struct {
	mu      sync.Mutex
	due     time.Time
	running bool
	// loaded is made by the first refresh, and closed when that is over.
	loaded chan struct{}
	// announced is the last tag that a response gave for the list.
	announced string
	// etag belongs to the refresh that is running.
	etag string
}

// Model returns a catalog entry. It waits for the provider's first list only if nothing else gives the model's window.
func (p *Provider) Model(ctx context.Context, name string) *samplerv1.Model {
	loaded := p.refreshIfDue()
	if model := p.catalog.Model(name); model.GetKnown() {
		return model
	}
	awaitList(ctx, loaded)
	return p.catalog.Model(name)
}

// Models lists the catalog.
func (p *Provider) Models(ctx context.Context) []*samplerv1.Model {
	awaitList(ctx, p.refreshIfDue())
	return p.catalog.Models()
}

// awaitList takes nil for a provider that is never asked for its list.
func awaitList(ctx context.Context, loaded <-chan struct{}) {
	if loaded != nil {
		select {
		case <-loaded:
		case <-ctx.Done():
		case <-time.After(firstListWait):
		}
	}
}

// refreshIfDue is called on use, so a provider that nobody uses is never asked.
func (p *Provider) refreshIfDue() (loaded <-chan struct{}) {
	l := &p.listing
	l.mu.Lock()
	defer l.mu.Unlock()
	if !p.settings.RefreshModels || l.running || time.Now().Before(l.due) {
		return l.loaded
	}
	done := make(chan struct{})
	l.running, l.due, l.loaded = true, time.Now().Add(listFreshFor), cmp.Or(l.loaded, done)
	p.background.Go(func() {
		defer close(done)
		if err := p.refresh(); err != nil {
			p.logger.Debug("a provider's list of models was not refreshed", "provider", p.id, "reason", err)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.running = false
	})
	return l.loaded
}

// announce takes a response's word that the list has changed.
func (l *listing) announce(header http.Header) {
	if tag := header.Get("X-Models-Etag"); tag != "" {
		l.mu.Lock()
		defer l.mu.Unlock()
		if tag != l.announced {
			l.announced, l.due = tag, time.Time{}
		}
	}
}

func (p *Provider) refresh() error {
	ctx, cancel := context.WithTimeout(p.life, listTimeout)
	defer cancel()
	access, err := p.resolve(ctx, nil)
	if err != nil {
		return err
	}
	var params url.Values
	if p.settings.WireAPI == config.WireMessages {
		params = url.Values{"limit": {"1000"}} // A page has 20 otherwise.
	}
	if p.listing.etag != "" {
		access.header.Set("If-None-Match", p.listing.etag)
	}
	request := &http.Request{Method: http.MethodGet, URL: p.endpoint("models", params), Header: access.header}
	response, err := p.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return errors.New(access.quote(err.Error()))
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		return nil
	} else if response.StatusCode != http.StatusOK {
		return errors.New(statusText(response.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxListBytes+1))
	if len(body) > maxListBytes {
		return fmt.Errorf("it has more than %d MiB", maxListBytes>>20)
	} else if err == nil {
		err = p.catalog.Update(body)
	}
	if err == nil {
		p.listing.etag = response.Header.Get("Etag")
	}
	return err
}
