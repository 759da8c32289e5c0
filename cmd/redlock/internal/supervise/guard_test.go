package supervise

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// votedFor returns the votes of a lease whose last one gave 30 s, of which so much is left.
func votedFor(left time.Duration) *Votes {
	votes := NewVotes()
	until := time.Now().Add(left)
	votes.Note(until.Add(-30*time.Second), until)
	return votes
}

type fakeLease struct{ ctx context.Context }

func (l *fakeLease) Context() context.Context     { return l.ctx }
func (l *fakeLease) Extend(context.Context) error { return nil }

// timeline sleeps as the guard advises, and returns when it first called for TERM and for KILL.
func timeline(g *guard) (termAt, killAt time.Duration) {
	start := time.Now()
	termAt = -1
	for {
		due, next := g.check()
		if due != carryOn && termAt < 0 {
			termAt = time.Since(start)
		}
		if due == kill {
			return termAt, time.Since(start)
		}
		time.Sleep(next)
	}
}

func TestGuardTimeline(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		left           time.Duration
		lost           bool
		termAt, killAt time.Duration
	}{
		"unrenewed":         {left: 30 * s, termAt: 20 * s, killAt: 27 * s},
		"under a third":     {left: 9 * s, termAt: 0, killAt: 6 * s},
		"lapsed":            {left: -s, termAt: 0, killAt: 0},
		"lost early":        {left: 30 * s, lost: true, termAt: 0, killAt: lostGrace},
		"lost near the end": {left: 3*s + s/2, lost: true, termAt: 0, killAt: s / 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, lose := context.WithCancel(t.Context())
				defer lose()
				g := &guard{lease: &fakeLease{ctx}, votes: votedFor(c.left)}
				if c.lost {
					lose()
				}
				termAt, killAt := timeline(g)
				assert.Equal(t, c.termAt, termAt)
				assert.Equal(t, c.killAt, killAt)
			})
		})
	}
}

func TestGuardFollowsRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const validity = 30 * time.Second
		g := guard{lease: &fakeLease{t.Context()}, votes: votedFor(validity)}
		time.Sleep(21 * time.Second)
		due, _ := g.check()
		require.Equal(t, terminate, due)

		g.votes.Note(time.Now(), time.Now().Add(validity))
		g.votes.Note(time.Now().Add(-time.Second), time.Now().Add(time.Second)) // overtaken
		_, killAt := timeline(&g)
		assert.Equal(t, 27*time.Second, killAt, "a late renewal puts off the KILL")
	})
}

// A vote is good only until the rejoin delay after its node was last confirmed, so it may add no time.
func TestGuardCountsAVoteThatEndsNoLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := guard{lease: &fakeLease{t.Context()}, votes: votedFor(20 * time.Second)}
		until, _ := g.votes.last()
		g.votes.Note(until.Add(-15*time.Second), until)
		termAt, _ := timeline(&g)
		assert.Equal(t, 15*time.Second, termAt)
	})
}

func TestRunStartsNothingOnASpentLease(t *testing.T) {
	// With no Command, any attempt to start one would panic.
	result, err := Run(Job{Lease: &fakeLease{t.Context()}, Votes: votedFor(time.Second)})
	require.NoError(t, err)
	assert.True(t, result.Cut)
}
