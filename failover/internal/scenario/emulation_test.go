package scenario

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestAClockFaultIsEmulatedAndSaysSo(t *testing.T) {
	testfleet.NeedRedis(t)
	p := stage.Production{Setup: clockJump.Setup, Story: clockJump.Story, Contender: locks.Redsync()}
	p.Setup.FakeClocks = 0 // as on a machine without libfaketime
	var r history.Result
	err := p.Play(t.Context(), &r)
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
