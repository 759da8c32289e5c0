// Package lock tests redlock from outside: its public API, real servers and default
// go-redis clients. Tests run in parallel, except those that count the goroutines or
// the memory of the whole process.
package lock

import (
	"context"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// The durations lie far apart, so that a bound tells one cause from another on a busy machine.
const (
	// short is a TTL that a test outlasts, yet leaves renewal time to spare.
	short = 1500 * time.Millisecond
	// soon bounds what must wait for neither a node timeout nor a long TTL.
	soon        = 5 * time.Second
	nodeTimeout = 10 * time.Second
	// patience only ends a wait that has gone wrong.
	patience = 40 * time.Second
	// long is a TTL that outlasts every test, so only the library can remove such a key.
	long = time.Hour

	// glance is a wait that the test expects to run out.
	glance = 300 * time.Millisecond

	prefix  = "lock:"
	metaKey = prefix + "__redlock__"
)

var (
	longTTL  = redlock.WithTTL(long)
	shortTTL = redlock.WithTTL(short)
	// longDelay lets a lease be valid for the whole of a long TTL.
	longDelay = redlock.WithRejoinDelay(2 * long)
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so the default of one per core wastes time. A flag still wins.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 5*time.Millisecond, "waiting until %s", what)
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived in time")
		panic("unreachable")
	}
}

func background[T any](fn func() T) <-chan T {
	c := make(chan T, 1)
	go func() { c <- fn() }()
	return c
}

func timed(fn func()) time.Duration {
	start := time.Now()
	fn()
	return time.Since(start)
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func nothing(context.Context, *redlock.Lease) error { return nil }

func requireHeld(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, redlock.ErrHeld)
	require.NotErrorIs(t, err, redlock.ErrNoQuorum)
}

func requireNoQuorum(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.NotErrorIs(t, err, redlock.ErrHeld)
}

func requireAlive(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	require.NoError(t, context.Cause(lease.Context()))
}

// awaitLoss returns the cause.
func awaitLoss(t *testing.T, lease *redlock.Lease) error {
	t.Helper()
	receive(t, lease.Context().Done())
	cause := context.Cause(lease.Context())
	require.ErrorIs(t, cause, redlock.ErrLost)
	return cause
}

func votesOf(t *testing.T, err error) []redlock.Vote {
	t.Helper()
	var refusal *redlock.QuorumError
	require.ErrorAs(t, err, &refusal)
	return refusal.Votes
}

// votesWith returns the votes in err that had the outcome, and requires at least n.
// A round that is decided early leaves the rest pending.
func votesWith(t *testing.T, err error, outcome redlock.Outcome, n int) []redlock.Vote {
	t.Helper()
	var found []redlock.Vote
	for _, vote := range votesOf(t, err) {
		if vote.Outcome == outcome {
			found = append(found, vote)
		}
	}
	require.GreaterOrEqual(t, len(found), n, "%s votes in: %v", outcome, err)
	return found
}
