// Package backends chooses a server back end by name. It stands apart so that
// package servers does not depend on testcontainers.
package backends

import (
	"context"
	"fmt"
	"strings"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/container"
)

// The names that Open accepts.
const (
	Automatic = "" // Process if Redis is on PATH, else Docker
	Process   = "process"
	Docker    = "docker"
)

// Open returns a new back end, which the caller closes. One that cannot run
// here gives a servers.UnavailableError that says what to install.
func Open(ctx context.Context, name string) (servers.Backend, error) {
	switch name {
	case Process:
		return servers.NewProcessBackend()
	case Docker:
		return container.New(ctx)
	case Automatic:
		b, noRedis := Open(ctx, Process)
		if !servers.IsUnavailable(noRedis) {
			return b, noRedis
		}
		b, err := Open(ctx, Docker)
		if servers.IsUnavailable(err) {
			noDocker, _, _ := strings.Cut(err.Error(), ": ") // one remedy is enough
			return nil, fmt.Errorf("%w (Docker would do too, but %s)", noRedis, noDocker)
		}
		return b, err
	}
	return nil, fmt.Errorf("unknown back end %q: use %s or %s", name, Process, Docker)
}
