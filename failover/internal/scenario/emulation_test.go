package scenario

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/testfleet"
)

// withoutFaketime is a machine on which libfaketime is missing.
type withoutFaketime struct{ servers.Backend }

func (b withoutFaketime) Start(ctx context.Context, cfg servers.Config) (servers.Server, error) {
	if cfg.FakeClock {
		return nil, &servers.UnavailableError{What: "libfaketime"}
	}
	return b.Backend.Start(ctx, cfg)
}

func TestAClockFaultIsEmulatedAndSaysSo(t *testing.T) {
	var r history.Result
	err := stage.Play(t.Context(), stage.Production{
		Setup: clockJump.Setup, Story: clockJump.Story, Contender: locks.Redsync(),
		Backend:     withoutFaketime{testfleet.Backend(t)},
		BeforeFault: func(string, []history.Event) error { return nil },
	}, &r)
	if errors.As(err, new(*stage.DisturbedError)) {
		t.Skip(err)
	}
	require.NoError(t, err)
	assert.Equal(t, corrupting, lock.Outcome{Verdict: r.Verdict, Data: r.Data})
	assert.True(t, r.Emulated)
	assert.Contains(t, fmt.Sprint(r.Events), "(emulated)")
}

func TestEveryScenarioIsDescribed(t *testing.T) {
	for _, sc := range All() {
		assert.NotEmpty(t, sc.Danger, sc.Name)
		assert.NotEmpty(t, sc.Defence, sc.Name)
		assert.NotContains(t, sc.Expect, lock.Outcome{}, sc.Name)
		assert.LessOrEqual(t, len(sc.Summary), 56, "%s must fit beside its name in 80 columns", sc.Name)
	}
}
