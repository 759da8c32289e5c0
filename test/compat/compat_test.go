package compat

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

var (
	acquire  = request{Op: "acquire"}
	try      = request{Op: "try"}
	extend   = request{Op: "extend"}
	release  = request{Op: "release"}
	handOver = request{Op: "hand over"}
	once     = request{Op: "once"}
)

func resume(handle string) request { return request{Op: "resume", Text: handle} }

// story has the first version found the fleet. The second has to accept it without a quarantine.
type story func(t *testing.T, first, second version)

// storedStories each have the second version use what the first has stored.
var storedStories = map[string]story{
	"they exclude each other":           excludeEachOther,
	"tokens rise across them":           tokensRise,
	"they share run-once records":       shareRecords,
	"they share fenced values":          shareFencedValues,
	"they share a quarantine":           shareQuarantine,
	"a handle resumes":                  resumeOnce,
	"a handle resumes under clock skew": resumeUnderSkew,
}

var rolloutStories = map[string]story{
	"they share permits":                 sharePermits,
	"they wait in one line":              waitInOneLine,
	"one passes the other's dead waiter": passDeadWaiter,
	"one forces the other open":          forceOpen,
}

func play(t *testing.T, label string, stories map[string]story, first, second version) {
	for name, story := range stories {
		t.Run(name+"/"+label, func(t *testing.T) {
			t.Parallel()
			story(t, first, second)
		})
	}
}

func TestReleasesBesideThisTree(t *testing.T) {
	current := version{path: build(t, "testdata/driver", "current"), needsInit: true}
	previous := buildRelease(t, previousCommit)
	for _, stories := range []map[string]story{storedStories, rolloutStories} {
		play(t, "previous release first", stories, previous, current)
		play(t, "previous release second", stories, current, previous)
	}
	play(t, "first release first", storedStories, buildRelease(t, firstCommit, "permits.go"), current)
}

func startFleet(t *testing.T, founder version, opts ...testfleet.Option) *testfleet.Fleet {
	f := testfleet.Start(t, 3, opts...)
	if founder.needsInit {
		testlock.Init(t, f.Clients())
	}
	return f
}

func startPair(t *testing.T, first, second version, opts ...testfleet.Option) (f *testfleet.Fleet, alice, bob *process) {
	f = startFleet(t, first, opts...)
	return f, first.start(t, f), second.start(t, f)
}

// awaitCopies waits for the nodes outside a quorum, which a call does not.
func awaitCopies(t *testing.T, f *testfleet.Fleet, want int64) {
	t.Helper()
	for _, s := range f.Servers {
		await(t, "every node has caught up", func() bool { return s.Client().Exists(t.Context(), "lock:job").Val() == want })
	}
}

func excludeEachOther(t *testing.T, first, second version) {
	f, alice, bob := startPair(t, first, second)
	alice.must(request{Op: "acquire", Text: "alice"})
	bob.expect("ErrHeld", try)
	assert.Equal(t, "alice", bob.must(request{Op: "owner"}).Text)
	alice.must(extend)
	alice.must(release)
	awaitCopies(t, f, 0)

	bob.must(try)
	alice.expect("ErrHeld", try)
}

func tokensRise(t *testing.T, first, second version) {
	f, alice, bob := startPair(t, first, second, testfleet.WithConfig(servers.Config{FakeClock: true}))
	jump := func(d time.Duration) {
		for _, s := range f.Servers {
			require.NoError(t, s.Clock.Steer(d, 1))
		}
	}
	// Tokens follow the clock, and would rise even if each version kept marks of its own.
	// After one from the future, only a shared mark can order the rest.
	jump(time.Hour)
	last := alice.must(acquire).Token
	alice.must(release)
	awaitCopies(t, f, 0)
	jump(-time.Hour)

	for _, p := range slices.Repeat([]*process{bob, alice}, 5) {
		token := p.must(acquire).Token
		require.Greater(t, token, last)
		p.must(release)
		last = token
	}
}

func shareRecords(t *testing.T, first, second version) {
	_, alice, bob := startPair(t, first, second)
	assert.True(t, alice.must(once).Ran)
	assert.False(t, bob.must(once).Ran)
	assert.True(t, bob.must(request{Op: "once", Name: "next job"}).Ran)
}

func shareFencedValues(t *testing.T, first, second version) {
	_, alice, bob := startPair(t, first, second)
	early := alice.must(acquire).Token
	alice.must(request{Op: "set", Token: early, Text: "alice's"})
	alice.must(release)

	late := bob.must(acquire).Token
	assert.Equal(t, "alice's", bob.must(request{Op: "get", Token: late}).Text)
	alice.expect("ErrFenced", request{Op: "set", Token: early, Text: "too late"})
	assert.Equal(t, "alice's", bob.must(request{Op: "get", Token: late}).Text)
}

// A mixed line need not be fair, but nobody may hang in it.
func waitInOneLine(t *testing.T, first, second version) {
	f := startFleet(t, first)
	holder := first.start(t, f)
	last := holder.must(acquire).Token
	var waiters []*process
	for _, v := range []version{second, first, second, second, first, first} {
		waiter := v.start(t, f)
		waiter.send(acquire)
		waiters = append(waiters, waiter)
		awaitLine(t, f, len(waiters))
	}

	hasLock := func(p *process) bool { return len(p.replies) > 0 }
	for len(waiters) > 0 {
		require.False(t, slices.ContainsFunc(waiters, hasLock), "two holders at once")
		holder.must(release)
		await(t, "a waiter has its turn", func() bool { return slices.ContainsFunc(waiters, hasLock) })
		i := slices.IndexFunc(waiters, hasLock)
		holder = waiters[i]
		waiters = slices.Delete(waiters, i, i+1)
		got := holder.receive()
		require.Empty(t, got.Err)
		require.Greater(t, got.Token, last)
		last = got.Token
	}
}

func awaitLine(t *testing.T, f *testfleet.Fleet, length int) {
	t.Helper()
	await(t, "the waiter is in line", func() bool {
		return f.Servers[0].Client().ZCard(t.Context(), "lock:__redlock__:line:lock:job").Val() == int64(length)
	})
}

func passDeadWaiter(t *testing.T, first, second version) {
	f, holder, doomed := startPair(t, first, second)
	holder.must(acquire)
	doomed.send(acquire)
	awaitLine(t, f, 1)
	survivor := first.start(t, f)
	survivor.send(acquire)
	awaitLine(t, f, 2)

	require.NoError(t, doomed.kill())
	holder.must(release)
	require.Empty(t, survivor.receive().Err)
}

// The holder's renewal must respect the other version's mark, and not take the key back.
func forceOpen(t *testing.T, first, second version) {
	f, alice, bob := startPair(t, first, second)
	forced := alice.must(acquire).Token
	awaitCopies(t, f, 1)
	bob.must(request{Op: "force"})
	alice.expect("ErrLost", extend)
	assert.Greater(t, bob.must(acquire).Token, forced)
}

// A marker that one version stamps on a forgetful node keeps it out of the other's vote too.
func shareQuarantine(t *testing.T, first, second version) {
	f, alice, bob := startPair(t, first, second)
	alice.must(acquire)
	f.Restart(servers.Empty, 0, 1)
	for _, p := range []*process{alice, bob} {
		p.send(request{Op: "try", Name: "other"})
		assert.Contains(t, p.receive().Err, "quarantined")
	}
}

func resumeOnce(t *testing.T, sending, resuming version) {
	f, sender, worker := startPair(t, sending, resuming)
	token := sender.must(acquire).Token
	handle := sender.must(handOver).Text

	assert.Equal(t, token, worker.must(resume(handle)).Token)
	sender.expect("ErrHeld", try)
	sender.expect("ErrLost", resume(handle))
	resuming.start(t, f).expect("ErrLost", resume(handle))
	worker.must(extend)
	worker.must(release)
	assert.Greater(t, sender.must(acquire).Token, token)
}

func resumeUnderSkew(t *testing.T, sending, resuming version) {
	f, sender, worker := startPair(t, sending, resuming, testfleet.WithConfig(servers.Config{FakeClock: true}))
	require.NoError(t, f.Servers[0].Clock.Steer(10*time.Second, 1))
	token := sender.must(request{Op: "acquire", TTL: 8 * time.Second}).Token
	awaitCopies(t, f, 1)

	assert.Equal(t, token, worker.must(resume(sender.must(handOver).Text)).Token)
	worker.must(extend)
}

func sharePermits(t *testing.T, first, second version) {
	f, alice, bob := startPair(t, first, second)
	one, all := request{Op: "acquire", Option: "one of two"}, request{Op: "acquire", Option: "all of two"}
	tryOne, tryAll := request{Op: "try", Option: one.Option}, request{Op: "try", Option: all.Option}
	alice.must(one)
	bob.expect("ErrHeld", tryAll)
	bob.must(one)
	first.start(t, f).expect("ErrHeld", tryOne)
	second.start(t, f).expect("ErrHeld", tryOne)

	alice.must(release)
	bob.must(release)
	alice.must(all)
	bob.expect("ErrHeld", tryOne)
}
