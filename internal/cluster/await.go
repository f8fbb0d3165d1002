package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	postgresPatience = time.Minute
	retryPause       = 250 * time.Millisecond
	// cannotConnectNow is Postgres's answer while it starts, recovers or stops.
	cannotConnectNow = "57P03"
)

// AwaitPostgres waits up to a minute for a Postgres that may be starting
// alongside. One that refuses, as for a wrong password, or is not trusted, is an error at once.
func AwaitPostgres(ctx context.Context, url string, logger *slog.Logger) error {
	config, err := pgxpool.ParseConfig(url)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the Postgres URL names a file that cannot be read: %w", file)
	} else if err != nil {
		// The parser's error quotes the URL, and cannot always find the password in a malformed one.
		return errors.New("the Postgres URL is malformed")
	}
	waiting, cancel := context.WithTimeout(ctx, postgresPatience)
	defer cancel()
	var away error
	for waiting.Err() == nil {
		conn, err := pgconn.ConnectConfig(waiting, &config.ConnConfig.Config)
		if err == nil {
			return conn.Close(ctx)
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code != cannotConnectNow {
			return fmt.Errorf("the Postgres server refuses: %s", refusal.Message)
		}
		if distrust, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return fmt.Errorf("the Postgres server's certificate is not trusted: check the URL's host and sslrootcert (%w)", distrust.Err)
		}
		if away == nil {
			away = err
			logger.Info("waiting for Postgres", "for", postgresPatience, "cause", err)
		}
		select {
		case <-waiting.Done():
		case <-time.After(retryPause):
		}
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("no Postgres answered in %v (%w)", postgresPatience, away))
}
