package failover_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// spoiltLease is a real lease that tells its holder something else.
type spoiltLease struct {
	lock.Lease
	ctx   context.Context
	until time.Time
	token int64
}

func (l spoiltLease) Context() context.Context { return l.ctx }
func (l spoiltLease) ValidUntil() time.Time    { return l.until }
func (l spoiltLease) Token() int64             { return l.token }

func spoilt(c lock.Contender, spoil func(owner string, l *spoiltLease)) lock.Contender {
	return tampered(c, func(owner string, try func() (lock.Lease, error)) (lock.Lease, error) {
		lease, err := try()
		if err != nil {
			return nil, err
		}
		l := spoiltLease{lease, lease.Context(), lease.ValidUntil(), lease.Token()}
		spoil(owner, &l)
		return l, nil
	})
}

func TestALockThatLetsNobodyFinishMakesNoProgress(t *testing.T) {
	t.Parallel()
	ended, end := context.WithCancel(t.Context())
	end()
	var grants atomic.Int64
	for name, spoil := range map[string]func(string, *spoiltLease){
		"its leases arrive cancelled": func(_ string, l *spoiltLease) { l.ctx = ended },
		"its leases arrive expired":   func(_ string, l *spoiltLease) { l.until = time.Now().Add(-time.Second) },
		"its tokens fall":             func(_ string, l *spoiltLease) { l.token = 1000 - grants.Add(1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := spoilt(builtIn(t, "redsync"), spoil)
			r := run(t, "minority-down", c, failover.Options{})
			assert.EqualValues(t, "no-progress", r.Verdict, story(r))
		})
	}
}

// The same fault gives this lock two holders when A is still inside.
func TestAHolderThatStopsBeforeTheFaultEarnsNoVerdict(t *testing.T) {
	t.Parallel()
	testfleet.NeedRedis(t)
	c := spoilt(hashLock, func(owner string, l *spoiltLease) {
		if owner == "A" {
			l.until = time.Now()
		}
	})
	r, err := failover.Run(t.Context(), "node-restart", c, failover.Options{})
	assert.ErrorContains(t, err, "A's lease was over before the fault", r.Verdict)
}

// mutexClient excludes the clients of one process, which is all that most scenarios have.
type mutexClient struct {
	hashLease
	mu *sync.Mutex
}

func (c mutexClient) TryAcquire(context.Context, string) (lock.Lease, error) {
	if !c.mu.TryLock() {
		return nil, lock.ErrHeld
	}
	return c, nil
}

func (c mutexClient) Release(context.Context) error { c.mu.Unlock(); return nil }
func (mutexClient) Close() error                    { return nil }

func TestALockThatIgnoresTheServersEarnsNoVerdict(t *testing.T) {
	t.Parallel()
	testfleet.NeedRedis(t)
	client := mutexClient{mu: new(sync.Mutex)}
	c := lock.Contender{Name: "mutex", Open: func(lock.Config) (lock.Client, error) { return client, nil }}
	r, err := failover.Run(t.Context(), "two-of-five", c, failover.Options{})
	assert.ErrorContains(t, err, "no key on the servers", r.Verdict)
}

func TestANamesakeOfABuiltInLockInheritsNothing(t *testing.T) {
	t.Parallel()
	namesake := hashLock
	namesake.Name = "redlock"

	r := run(t, "master-failover", namesake, failover.Options{})
	require.Equal(t, history.TwoHolders, r.Verdict, story(r))
	assert.Empty(t, r.Expected)
	assert.Empty(t, r.ExpectedData)

	_, err := failover.Run(t.Context(), "holder-crash", namesake, failover.Options{})
	assert.ErrorContains(t, err, "call failover.HolderMain", "the built-in lock must not stand in as its holder")
}
