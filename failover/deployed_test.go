package failover_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// deployedLock is redsync on three servers that the harness knows only by address.
var deployedLock = lock.Contender{
	Name: "deployed",
	Open: locks.Redsync().Open,
	Deploy: func(ctx context.Context) (lock.Deployment, error) {
		f, err := servers.Start(ctx, nil, servers.Topology{Masters: 3})
		return ownFleet{f}, err
	},
	Expect: map[string]lock.Outcome{
		"master-failover": {Verdict: history.Exclusive, Data: history.Intact},
		"holder-crash":    {Verdict: history.Exclusive, Data: history.Intact},
		"process-pause":   {Verdict: history.TwoHolders, Data: history.Corrupted},
	},
}

type ownFleet struct{ *servers.Fleet }

func (f ownFleet) Addrs() []string { return servers.Addrs(f.Masters) }

func (f ownFleet) KillLeader(ctx context.Context) (int, error) {
	return 1, f.Masters[1].Do(ctx, servers.Kill)
}

func TestALockCanBringItsOwnServers(t *testing.T) {
	t.Parallel()
	for name, want := range deployedLock.Expect {
		t.Run(name, func(t *testing.T) {
			r := run(t, name, deployedLock, failover.Options{})
			assert.Equal(t, want, lock.Outcome{Verdict: r.Verdict, Data: r.Data}, story(r))
			assert.Equal(t, want.Verdict, r.Expected)
			assertCoherent(t, r)
		})
	}
}

func TestMissingServersSkipTheRun(t *testing.T) {
	t.Parallel()
	c := deployedLock
	c.Deploy = func(context.Context) (lock.Deployment, error) {
		return nil, fmt.Errorf("frobd is %w: apt-get install frobd", lock.ErrNotInstalled)
	}
	r, err := failover.Run(t.Context(), "holder-crash", c, failover.Options{})
	require.NoError(t, err)
	assert.Equal(t, history.Skipped, r.Verdict)
	assert.Contains(t, r.Reason, "apt-get install frobd")
	assert.True(t, r.AsExpected())
}
