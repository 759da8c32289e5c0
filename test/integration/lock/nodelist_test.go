package lock

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// listMemory also bounds the validity of a lease, which has to outlast the stalls of a busy machine.
const listMemory = 4 * time.Second

var listDelay = redlock.WithRejoinDelay(listMemory)

// agedFleet has been idle for longer than the rejoin delay, so its nodes would vote in any list.
func agedFleet(t *testing.T, n int) *fleet {
	f := usedFleet(t, n)
	require.NoError(t, f.locker(listDelay).warm().Close())
	time.Sleep(listMemory + glance)
	return f
}

// lockerOnFirst lists only the first n nodes.
func (f *fleet) lockerOnFirst(n int) *locker { return f.lockerOn(f.Clients()[:n], listDelay) }

// requireSizes looks for both numbers in text, leaving aside addresses and durations.
func requireSizes(t *testing.T, text string, sizes ...int) {
	t.Helper()
	text = regexp.MustCompile(`\d+(\.\d+)+(:\d+)?`).ReplaceAllString(text, "")
	for _, size := range sizes {
		require.Regexp(t, fmt.Sprintf(`\b%d\b`, size), text)
	}
}

// Two lists whose quorums need not meet would give two holders. The one that comes second is
// refused, however often it asks, and the first goes on.
func TestNodeListThatDoesNotFitIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ first, second int }{{3, 1}, {5, 3}, {3, 5}} {
		t.Run(fmt.Sprintf("%d after %d", c.second, c.first), func(t *testing.T) {
			t.Parallel()
			f := agedFleet(t, max(c.first, c.second))
			established, newcomer := f.lockerOnFirst(c.first), f.lockerOnFirst(c.second)
			lease := established.take("job", longTTL)
			established.awaitNext("job", redlock.EventRenewed) // by now every node has heard from it

			for start := time.Now(); time.Since(start) < listMemory+glance; time.Sleep(glance) {
				err := newcomer.refusal("other", shortTTL)
				requireNoQuorum(t, err)
				requireSizes(t, err.Error(), c.first, c.second)
			}
			findings := newcomer.check().Findings
			unsafe := slices.IndexFunc(findings, func(f redlock.Finding) bool { return f.Unsafe })
			require.GreaterOrEqual(t, unsafe, 0, "no unsafe finding in %+v", findings)
			requireSizes(t, findings[unsafe].Problem, c.first, c.second)

			assert.NoError(t, lease.Extend(f.ctx))
			assert.NoError(t, established.Do(f.ctx, "other", nothing, shortTTL, redlock.WithMaxWait(0)))
		})
	}
}

// Lists that differ by one node share every pair of quorums, which lets a fleet grow in use.
func TestNodeListsThatFitWorkTogether(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ first, second int }{{3, 4}, {4, 3}, {4, 5}, {5, 4}} {
		t.Run(fmt.Sprintf("%d after %d", c.second, c.first), func(t *testing.T) {
			t.Parallel()
			f := agedFleet(t, max(c.first, c.second))
			established, newcomer := f.lockerOnFirst(c.first), f.lockerOnFirst(c.second)
			lease := established.take("job", shortTTL)
			requireHeld(t, newcomer.refusal("job", shortTTL))
			require.NoError(t, lease.Release(f.ctx))

			assert.Greater(t, newcomer.take("job", shortTTL, redlock.WithMaxWait(soon)).Token(), lease.Token())
			requireHeld(t, established.refusal("job", shortTTL))
			for _, finding := range newcomer.check().Findings {
				assert.False(t, finding.Unsafe, finding.Problem)
			}
		})
	}
}

// Any list is welcome once the last one has been out of use for the rejoin delay.
func TestNodeListChangesAfterAPause(t *testing.T) {
	t.Parallel()
	f := agedFleet(t, 3)
	_, err := f.lockerOnFirst(1).TryAcquire(f.ctx, "job", shortTTL)
	assert.NoError(t, err)
}
