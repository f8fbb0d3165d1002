// Package bootstrap makes the three keys that a cluster starts from, and replaces one that is lost.
package bootstrap

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/spindle/spindle/client"
)

// A Key is one of the three, by the name under which it is kept.
type Key string

// The keys.
const (
	OperatorKey   Key = "operator-key"
	ServiceToken  Key = "service-token"
	EncryptionKey Key = "encryption-key"
)

// Keys lists them all.
var Keys = []Key{OperatorKey, ServiceToken, EncryptionKey}

// Generate returns a new, random value for a key.
func (k Key) Generate() string {
	if k == OperatorKey {
		return "spindle_" + rand.Text()
	}
	return rand.Text() + rand.Text()
}

// A Safe is where the keys are kept, and where the services find them.
type Safe interface {
	// Update calls change with the keys that it has, and keeps those that change returns, unless someone else was first.
	Update(ctx context.Context, change func(kept map[Key]string) (map[Key]string, error)) error
	// Place says where a key is, for people.
	Place(Key) string
}

// Records are what the cluster's database knows of the keys.
type Records interface {
	// SetOperatorKey puts a key in place of the one that was set before, and reports false if it has been revoked or has expired.
	SetOperatorKey(ctx context.Context, key string) (works bool, err error)
	// UnreadableSecrets counts the tenants' secrets that an encryption key, which may be empty, does not open.
	UnreadableSecrets(ctx context.Context, encryptionKey string) (int64, error)
}

// Config says what to do.
type Config struct {
	Safe    Safe
	Records Records
	// Rotate has the keys to make anew though they are there. An old encryption key is kept, behind the new one.
	Rotate []Key
	// AcceptLostSecrets allows a new encryption key in place of a lost one that secrets need.
	AcceptLostSecrets bool
}

// A Report says what has been done, and what is left to do. It has no key's value.
type Report struct{ Done, Warnings []string }

// Run makes whichever keys are missing. If it is cut short, running it again finishes the work.
func Run(ctx context.Context, config Config) (report Report, _ error) {
	var keys map[Key]string
	err := config.Safe.Update(ctx, func(kept map[Key]string) (made map[Key]string, err error) {
		if err := config.check(ctx, kept); err != nil {
			return nil, err
		}
		keys, made, report.Done = config.complete(kept)
		return made, nil
	})
	if err != nil {
		return Report{}, err
	}
	works, err := config.Records.SetOperatorKey(ctx, keys[OperatorKey])
	if err != nil {
		return report, fmt.Errorf("set the operator's key: %w", err)
	}
	if !works {
		report.Warnings = append(report.Warnings, "the operator-key has been revoked or has expired: for one that works, use --rotate operator-key")
	}
	lost, err := config.Records.UnreadableSecrets(ctx, keys[EncryptionKey])
	if lost > 0 {
		report.Warnings = append(report.Warnings, fmt.Sprintf("secrets that are unreadable, since their encryption key is lost: %d. Their tenants must put them again", lost))
	}
	return report, err
}

// check refuses, before anything is changed, what would cost more than a restart.
func (c Config) check(ctx context.Context, kept map[Key]string) error {
	for _, key := range []Key{OperatorKey, ServiceToken} {
		if err := client.CheckKey(kept[key]); kept[key] != "" && err != nil && !slices.Contains(c.Rotate, key) {
			return fmt.Errorf("%s: %w", c.Safe.Place(key), err)
		}
	}
	lost, err := c.Records.UnreadableSecrets(ctx, kept[EncryptionKey])
	if err != nil {
		return fmt.Errorf("check the secrets against %s: %w", c.Safe.Place(EncryptionKey), err)
	}
	if lost > 0 && kept[EncryptionKey] == "" && !c.AcceptLostSecrets {
		return fmt.Errorf("there is no %s, and stored secrets need it: %d. Restore it, or use --accept-lost-secrets, "+
			"after which they are unreadable and must be put again", c.Safe.Place(EncryptionKey), lost)
	}
	return nil
}

var consequences = map[Key]string{ //nolint:gosec // These are advice.
	OperatorKey:   "It takes the place of any earlier one.",
	ServiceToken:  "Restart any of the four services that is running.",
	EncryptionKey: "Back it up, and restart the metadata service if it is running.",
}

func (c Config) complete(kept map[Key]string) (all, made map[Key]string, done []string) {
	all, made = map[Key]string{}, map[Key]string{}
	for _, key := range Keys {
		if all[key] = kept[key]; kept[key] != "" && !slices.Contains(c.Rotate, key) {
			done = append(done, fmt.Sprintf("kept %s", c.Safe.Place(key)))
			continue
		}
		if all[key] = key.Generate(); key == EncryptionKey {
			all[key] = strings.TrimSuffix(all[key]+","+kept[key], ",")
		}
		made[key], done = all[key], append(done, fmt.Sprintf("made %s. %s", c.Safe.Place(key), consequences[key]))
	}
	return all, made, done
}
