package deploy_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.yaml.in/yaml/v3"

	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
)

// A composeService is the part of a service's description that a plain process can have.
type composeService struct {
	Command     []string
	Environment map[string]string
	Networks    []string
	Volumes     []string
	Configs     []struct{ Source, Target string }
	SecurityOpt []string `yaml:"security_opt"`
	Healthcheck struct{ Test []string }
}

// A stack plays Docker for the compose file: each container is a process with a loopback
// address of its own, and each volume is a folder.
type stack struct {
	Services map[string]composeService
	Configs  map[string]struct{ File string }

	t    *testing.T
	user *rig.User
	// hosts has the addresses of each service's containers.
	hosts map[string][]string
}

// A container is one replica of a service.
type container struct {
	*stack
	composeService
	name, host string
}

// readStack fills in the compose file's variables, and gives each service its number of containers, or else one.
func readStack(t *testing.T, user *rig.User, variables map[string]string, scale map[string]int) *stack {
	t.Helper()
	file, err := os.ReadFile(inRepository(t, "docker-compose.yml"))
	must(t, err)
	s := &stack{t: t, user: user, hosts: map[string][]string{}}
	must(t, yaml.Unmarshal([]byte(os.Expand(string(file), func(reference string) string {
		name, rule, _ := strings.Cut(reference, ":")
		fallback, optional := strings.CutPrefix(rule, "-")
		if !optional && variables[name] == "" {
			t.Fatalf("the compose file needs %s", name)
		}
		return cmp.Or(variables[name], fallback, `""`)
	})), s))
	network := loopback.NewNetwork()
	for name := range s.Services {
		for range cmp.Or(scale[name], 1) {
			s.hosts[name] = append(s.hosts[name], network.Host())
		}
	}
	return s
}

func (s *stack) containers(service string) (all []container) {
	for _, host := range s.hosts[service] {
		all = append(all, container{s, s.Services[service], service, host})
	}
	return all
}

// address moves a port of four digits to one that no server of this machine is likely to have.
func (c container) address(port string) string { return c.host + ":1" + port }

var hostAndPort = regexp.MustCompile(`([a-z]+|0\.0\.0\.0|127\.0\.0\.1):(\d{4})\b`)

// translate maps a value's hosts, ports and paths.
func (c container) translate(value string) string {
	value = strings.Replace(value, "@postgres/", "@postgres:5432/", 1)
	for inside, outside := range c.mounts() {
		if rest, within := strings.CutPrefix(value, inside); within && (rest == "" || rest[0] == '/') {
			return outside + rest
		}
		// The folder around volumes that are named as their own folders are.
		if filepath.Dir(inside) == value && filepath.Base(inside) == filepath.Base(outside) {
			return filepath.Dir(outside)
		}
	}
	if strings.HasPrefix(value, "/") {
		c.t.Fatalf("the %s's %s is on no volume, and its root is read-only", c.name, value)
	}
	return hostAndPort.ReplaceAllStringFunc(value, func(address string) string {
		host, port, _ := strings.Cut(address, ":")
		if strings.Contains(host, ".") {
			return c.address(port)
		}
		if !slices.ContainsFunc(c.Services[host].Networks, func(network string) bool { return slices.Contains(c.Networks, network) }) {
			c.t.Fatalf("the %s shares no network with %s", c.name, host)
		}
		return c.containers(host)[0].address(port)
	})
}

func (c container) mounts() map[string]string {
	mounts := map[string]string{}
	for i, volume := range c.Volumes {
		name, path, named := strings.Cut(strings.TrimSuffix(volume, ":ro"), ":")
		if !named {
			name, path = fmt.Sprint(c.host, "-", i), volume
		}
		mounts[path] = c.user.Mkdir("volumes/" + name)
	}
	for _, config := range c.composeService.Configs {
		mounts[config.Target] = c.stack.Configs[config.Source].File
	}
	return mounts
}

func (c container) translateAll(values []string) (translated []string) {
	for _, value := range values {
		translated = append(translated, c.translate(value))
	}
	return translated
}

// startSpindle gives the process nothing but the compose file's command, variables and seccomp profile.
func (c container) startSpindle() *rig.Process {
	c.t.Helper()
	expectKnownVariables(c.t, c.name, slices.Collect(maps.Keys(c.Environment)))
	cmd := c.user.Command(rig.Binary(), c.translateAll(c.Command)...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=/nonexistent", "TMPDIR=" + c.user.Mkdir("tmp/"+c.host)}
	for name, value := range c.Environment {
		cmd.Env = append(cmd.Env, name+"="+c.translate(value))
	}
	for _, option := range c.SecurityOpt {
		if file, found := strings.CutPrefix(option, "seccomp="); found {
			return startUnder(c.t, readProfile(c.t, file), cmd)
		}
	}
	return rig.Start(c.t, cmd)
}

// awaitHealth runs the compose file's own check until it passes.
func (c container) awaitHealth() {
	c.t.Helper()
	test := c.translateAll(c.Healthcheck.Test[1:])
	eventually(c.t, func() error {
		if output, err := c.user.Command(test[0], test[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("the %s is not healthy: %w: %s", c.name, err, output)
		}
		return nil
	})
}

// startNATS has NATS's own parser read the compose file's command.
func (c container) startNATS() {
	c.t.Helper()
	args := append(c.translateAll(c.Command), "--addr", c.host, "--port", "14222")
	options, err := server.ConfigureOptions(flag.NewFlagSet("nats", flag.ContinueOnError), args, nil, nil, nil)
	must(c.t, err)
	options.NoSigs = true
	nats, err := server.NewServer(options)
	must(c.t, err)
	nats.Start()
	c.t.Cleanup(func() {
		nats.Shutdown()
		nats.WaitForShutdown()
	})
}

// eventually is for states of other processes, which send no signal.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Since(began) > rig.Patience {
			t.Fatal(err)
		}
	}
}
