package scenario

import (
	"context"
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

func TestClockFaultsAreEmulatedAndSaySo(t *testing.T) {
	for _, sc := range []Scenario{clockJump, driftBeyondBudget} {
		t.Run(sc.Name, func(t *testing.T) {
			t.Parallel()
			record := playUndisturbed(t, stage.Production{
				Setup: sc.Setup, Story: sc.Story, Contender: locks.Redsync(),
				Backend:     withoutFaketime{testfleet.Backend(t)},
				BeforeFault: func(string, []history.Event) error { return nil },
			})
			f, err := history.Check(record.Events)
			require.NoError(t, err)
			assert.Equal(t, corrupting, lock.Outcome{Verdict: f.Verdict, Data: f.Data})
			assert.True(t, record.Emulated)
			var texts string
			for _, e := range record.Events {
				texts += e.Text
			}
			assert.Contains(t, texts, "(emulated)")
		})
	}
}

// playUndisturbed allows for a busy machine, as failover.Run does.
func playUndisturbed(t *testing.T, p stage.Production) stage.Record {
	t.Helper()
	for range 4 {
		record, err := stage.Play(t.Context(), p)
		if err == nil {
			return record
		}
		require.ErrorAs(t, err, new(*stage.DisturbedError))
		t.Log(err)
	}
	require.FailNow(t, "every set-up was disturbed")
	return stage.Record{}
}

func TestEveryScenarioIsDescribed(t *testing.T) {
	for _, sc := range All() {
		assert.NotEmpty(t, sc.Lesson, sc.Name)
		assert.NotEmpty(t, sc.Expect, sc.Name)
		assert.LessOrEqual(t, len(sc.Summary), 56, "%s must fit beside its name in 80 columns", sc.Name)
	}
}
