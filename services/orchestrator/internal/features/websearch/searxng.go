package websearch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const (
	searchTimeout   = 20 * time.Second
	maxAnswerBytes  = 4 << 20
	maxSnippetBytes = 600
)

// resultsPerQuery is by the setting context_size.
var resultsPerQuery = map[string]int{"low": 3, "": 6, "medium": 6, "high": 10}

// A SearXNG is the operator's, which all tenants share. Its address may hold a password, so they never see it.
type SearXNG struct {
	URL       *url.URL
	Transport *http.Transport
	Logger    *slog.Logger
}

type page struct{ URL, Title, Content string }

func (s *SearXNG) search(ctx context.Context, turn *extension.Turn, _ extension.Call, queries []query) (found findings, _ error) {
	options := turn.Settings.GetWebSearchOptions()
	var report strings.Builder
	for _, q := range queries {
		pages, err := s.fetch(ctx, parameters(q, options.GetAllowedDomains()))
		if err != nil {
			return found, err
		}
		fmt.Fprintf(&report, "Results for %q:\n", q.Q)
		before := len(found.sources)
		for _, p := range pages {
			if len(found.sources)-before == resultsPerQuery[options.GetContextSize()] {
				break
			}
			if source := found.add(p.URL, p.Title, options.GetAllowedDomains(), q.Domains); source != nil {
				fmt.Fprintf(&report, "- %s (%s)\n  %s\n", source.GetTitle(), source.GetUrl(), text.Head(text.OneLine(p.Content), maxSnippetBytes))
			}
		}
		if len(found.sources) == before {
			report.WriteString("Nothing more was found.\n")
		}
	}
	found.text = report.String()
	return found, nil
}

// parameters drops the marks with which a query would choose SearXNG's engines, its language or a redirect.
func parameters(q query, allowed []string) url.Values {
	words := strings.Fields(q.Q)
	for i, word := range words {
		words[i] = strings.TrimLeft(word, "!:<")
	}
	domains := q.Domains
	if len(domains) == 0 && len(allowed) <= maxDomains {
		domains = allowed
	}
	for i, domain := range domains {
		if i > 0 {
			words = append(words, "OR")
		}
		words = append(words, "site:"+url.PathEscape(domain))
	}
	values := url.Values{"q": {strings.Join(words, " ")}, "format": {"json"}}
	if i := slices.IndexFunc([]float64{1, 31, 366}, func(days float64) bool { return q.Recency <= days }); q.Recency > 0 && i >= 0 {
		values.Set("time_range", []string{"day", "month", "year"}[i])
	}
	return values
}

func (s *SearXNG) fetch(ctx context.Context, values url.Values) ([]page, error) {
	address := s.URL.JoinPath("search")
	address.RawQuery = values.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{Transport: s.Transport, Timeout: searchTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		s.Logger.WarnContext(ctx, "SearXNG cannot be reached", "error", errors.Unwrap(err)) // The whole error has the query.
		return nil, errors.New("SearXNG cannot be reached")
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusForbidden {
		return nil, errors.New("SearXNG answered 403: the operator must list json under search.formats in its settings.yml")
	} else if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("SearXNG answered %d", response.StatusCode)
	}
	var answer struct{ Results []page }
	if json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer) != nil {
		return nil, fmt.Errorf("SearXNG's answer is not JSON of at most %d MiB", maxAnswerBytes>>20)
	}
	return answer.Results, nil
}
