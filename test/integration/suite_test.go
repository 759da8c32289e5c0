// Package integration tests the product from outside: on real servers of both
// back ends, under Compose, and as a module that others build.
package integration

import (
	"context"
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/suite"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/backends"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// backendSuite holds what must be true on every back end.
type backendSuite struct {
	suite.Suite
	name string

	ctx             context.Context
	shared, backend servers.Backend
}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the tests mostly wait for the engine
	m.Run()
}

func TestProcess(t *testing.T) {
	t.Parallel()
	suite.Run(t, &backendSuite{name: backends.Process})
}

func TestDocker(t *testing.T) {
	t.Parallel()
	suite.Run(t, &backendSuite{name: backends.Docker})
}

// SetupSuite skips the suite as a whole where its back end cannot run.
func (s *backendSuite) SetupSuite() { s.shared = lent{openBackend(s.T(), s.name)} }

func (s *backendSuite) SetupTest() { s.ctx, s.backend = s.T().Context(), s.shared }

// lent is a back end that outlives its fleets. Each new one would cost a network and a container.
type lent struct{ servers.Backend }

func (lent) Close() error { return nil }

func (s *backendSuite) fleet(n int, opts ...testfleet.Option) *testfleet.Fleet {
	return testfleet.Start(s.T(), n, append(opts, testfleet.WithBackend(s.backend))...)
}

func openBackend(t *testing.T, name string) servers.Backend {
	b, err := backends.Open(t.Context(), name)
	testfleet.Require(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}
