package provider

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

// adviceInWords matches "try again in 1m2.5s", "try again in 20 ms" and "retry after 3 seconds".
var adviceInWords = regexp.MustCompile(`(?:try again in|retry (?:in|after)) ((?:[\d.]+ ?(?:ms|milli|h|m|s))+)`)

// retryAfter returns the provider's advice on how long to wait, or nil if it gave none.
func retryAfter(header http.Header, message string) *durationpb.Duration {
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil && header.Get("Retry-After-Ms") == "" {
		return durationpb.New(max(0, time.Until(date)))
	}
	advice := []string{header.Get("Retry-After-Ms") + "ms", header.Get("Retry-After") + "s"}
	if match := adviceInWords.FindStringSubmatch(strings.ToLower(message)); match != nil {
		advice = append(advice, strings.NewReplacer(" ", "", "milli", "ms").Replace(match[1]))
	}
	for _, text := range advice {
		if wait, err := time.ParseDuration(text); err == nil && wait >= 0 {
			return durationpb.New(wait)
		}
	}
	return nil
}
