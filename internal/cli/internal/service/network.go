//go:build linux

package service

import (
	"context"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpproxy"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/outbound"
)

// networkFlags describe the network around the cluster, together with HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
type networkFlags struct{ extraCAs []string }

func (f *networkFlags) register(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.extraCAs, "extra-ca", nil, "also trust the authorities in the PEM `FILE`, in sandboxes too (repeatable)")
}

func (f *networkFlags) route() (*outbound.Route, error) {
	config := outbound.Config{Proxy: *httpproxy.FromEnvironment()}
	for _, path := range f.extraCAs {
		found, err := outbound.ReadCAs(path)
		if err != nil {
			return nil, exit.Usage.Errorf("--extra-ca: %w", err)
		}
		config.ExtraCAs = append(config.ExtraCAs, found...)
	}
	route, err := outbound.New(config)
	if err != nil {
		return nil, exit.Usage.Wrap(err)
	}
	return route, nil
}

func withNetwork(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	var network networkFlags
	network.register(command)
	return func(context.Context) (err error) {
		s.Outbound, err = network.route()
		return err
	}
}
