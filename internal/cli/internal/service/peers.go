//go:build linux

package service

import (
	"cmp"
	"context"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/rpc"
)

const defaultDrainGrace = 30 * time.Second

func withClusterPort(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	listen := command.Flags().String("cluster-listen", clusterAddress, "serve samplers, executors and other orchestrators on `HOST:PORT`")
	command.Flags().StringVar(&s.Advertise, "advertise", "", "have other orchestrators reach that port at `HOST:PORT` (default: where it listens)")
	return func(ctx context.Context) (err error) {
		if err := checkAdvertised(s.Advertise); err != nil {
			return err
		}
		s.ClusterListener, err = rpc.ListenFor(ctx, "--cluster-listen", cmp.Or(*listen, clusterAddress))
		return err
	}
}

func withPeers(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	command.Flags().StringVar(&s.Metadata, "metadata", metadataAddress, "reach the metadata service at `HOST:PORT`, or several with commas")
	return func(context.Context) error {
		return checkTarget(command, "metadata")
	}
}

func withMembership(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	flags := command.Flags()
	flags.StringVar(&s.Orchestrator, "orchestrator", clusterAddress, "announce this service to an orchestrator's cluster port at `HOST:PORT`, or several with commas")
	flags.StringVar(&s.Advertise, "advertise", "", "have orchestrators reach it at `HOST:PORT` (default: where it listens, or its address towards them)")
	flags.DurationVar(&s.DrainGrace, "drain-grace", defaultDrainGrace, "on SIGTERM, let running work go on for `DURATION`")
	return func(context.Context) error {
		if s.DrainGrace < 0 {
			return exit.Usage.Errorf("--drain-grace cannot be negative")
		}
		return cmp.Or(checkTarget(command, "orchestrator"), checkAdvertised(s.Advertise))
	}
}

func checkTarget(command *cobra.Command, service string) error {
	flag := command.Flags().Lookup(service)
	for address := range strings.SplitSeq(flag.Value.String(), ",") {
		if !isDialable(strings.TrimSpace(address)) {
			return exit.Usage.Errorf("the %s service's address is %q: set %s or --%[1]s to HOST:PORT", service, address, twin(flag))
		}
	}
	return nil
}

func checkAdvertised(address string) error {
	if address != "" && !isDialable(address) {
		return exit.Usage.Errorf("the advertised address is %q: set SPINDLE_ADVERTISE or --advertise to a HOST:PORT that orchestrators can reach", address)
	}
	return nil
}

// isDialable reports whether an address names one host and one port.
func isDialable(address string) bool {
	host, port, err := net.SplitHostPort(address)
	number, badPort := strconv.ParseUint(port, 10, 16)
	return err == nil && badPort == nil && number > 0 && host != "" && !net.ParseIP(host).IsUnspecified()
}

// poolFlags give an executor its place among the others.
type poolFlags struct {
	labels []string
	pool   cluster.Pool
}

func (f *poolFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.labels, "label", nil, "take the environments that ask for the label `NAME=VALUE` (repeatable)")
	flags.IntVar(&f.pool.Capacity, "capacity", 0, "let `N` threads work at once (default: one for each 64 MiB of memory)")
	flags.StringVar(&f.pool.ObjectStore, "object-store", "", "keep checkpoints in a folder or at an s3:// `URL` that all executors share (default: in the data folder)")
}

func (f *poolFlags) parse() (cluster.Pool, error) {
	if f.pool.Capacity < 0 || f.pool.Capacity > math.MaxInt32 {
		return f.pool, exit.Usage.Errorf("--capacity is %d: give a number of threads", f.pool.Capacity)
	}
	f.pool.Labels = map[string]string{}
	for _, label := range f.labels {
		name, value, has := strings.Cut(label, "=")
		if !has || name == "" {
			return f.pool, exit.Usage.Errorf("--label is %q: use NAME=VALUE, such as zone=west", label)
		}
		f.pool.Labels[name] = value
	}
	return f.pool, nil
}

func withPool(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	var flags poolFlags
	flags.register(command)
	return func(context.Context) (err error) {
		s.Pool, err = flags.parse()
		return err
	}
}
