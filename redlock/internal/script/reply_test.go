package script

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	stampText  = "rs id stale run replid roster 5 1"
	markerLine = "1700000000 42 1000 " + stampText
)

func decode(text string, ops ...Op) *Result {
	var batch []*Request
	for _, op := range ops {
		batch = append(batch, &Request{Op: op, Proposal: 7})
	}
	result := &Result{}
	result.Decode(text, Batch{Requests: batch})
	return result
}

func TestAReplyIsReadLineByLine(t *testing.T) {
	got := decode("9007199254740991\n0\n=-1 -1\n!OOM no room\n-1\n-2\n?1500 -2 -2 3 1 sha a b%0A%25\n+\n-3\n-4\n"+markerLine,
		Acquire, Acquire, Once, Acquire, Resume, Renew, Inspect, Acquire, Acquire, Acquire)
	require.Nil(t, got.Failure)
	assert.Equal(t, int64(1700000000000042), got.Marker.Clock)
	assert.Equal(t, time.Second, got.Marker.Quarantine)
	assert.Equal(t, Stamp{text: stampText, ID: "id", Cause: Stale, Run: "run", ReplID: "replid", Replicated: true, SettingsNoted: true, Roster: "roster", Size: 5, Admitted: true}, *got.Marker.Stamp)
	assert.Equal(t, []Reply{
		{Answer: Yes, Value: 1<<53 - 1},
		{Answer: No},
		{Answer: Done, Sighting: &Sighting{Done: true, DoneLeft: -time.Millisecond, DoneAtMost: -time.Millisecond}},
		{Answer: Failed, Failure: &Failure{Err: errors.New("OOM no room")}},
		{Answer: Used},
		{Answer: Late},
		{Answer: Yes, Sighting: &Sighting{Held: true, Left: 1500 * time.Millisecond, Waiters: 3, Digest: "sha", Owner: "a b\n%"}},
		{Answer: Yes, Value: 7},
		{Answer: Unconfirmed},
		{Answer: Abstained},
	}, got.Replies)
}

var malformed = []string{
	"", "1", "1\n", "1\n1\n1", "1\n1\n" + markerLine,
	"1\n1 2", "1\n1 2 3 s id blank run replid roster 5", "1\nx 2 3 " + stampText, "1\n1 2 x " + stampText,
	"\n" + markerLine, "=\n" + markerLine, "OK\n" + markerLine, "1.7e+15\n" + markerLine, "-5\n" + markerLine,
	"?1 1 1 sha owner\n" + markerLine,
}

func TestAMalformedReplyIsNoVote(t *testing.T) {
	for _, text := range malformed {
		got := decode(text, Acquire)
		if assert.NotNil(t, got.Failure, "%q", text) {
			assert.ErrorIs(t, got.Failure.Err, ErrBadReply)
			assert.Empty(t, got.Replies)
		}
	}
}

func TestAReusedResultKeepsNothingOfTheLastMarker(t *testing.T) {
	got := decode("1\n"+markerLine, Probe)
	first := got.Marker
	got.Decode("1\n"+strings.Replace(markerLine, " id ", " new ", 1), Batch{Requests: []*Request{{Op: Probe}}})
	assert.Equal(t, []string{"id", "new"}, []string{first.ID, got.Marker.ID})
	got.Decode("1\n", Batch{Requests: []*Request{{Op: Release}}})
	assert.Nil(t, got.Failure)
	assert.Nil(t, got.Marker)
}

// The core relies on these properties, and would panic without them.
func FuzzDecode(f *testing.F) {
	for _, text := range append(malformed, "1\n"+markerLine, "!no\n", "=5 5\n"+markerLine, "?-2 -2 -2 0 1 sha \n"+markerLine) {
		for _, op := range []Op{Acquire, Release, Inspect} {
			f.Add(text, uint8(op-1))
		}
	}
	f.Fuzz(func(t *testing.T, text string, n uint8) {
		op := Op(int(n)%(len(ops)-1) + 1)
		got := decode(text, op)
		if got.Failure != nil {
			require.Empty(t, got.Replies)
			return
		}
		require.Len(t, got.Replies, 1)
		reply := got.Replies[0]
		require.NotZero(t, reply.Answer)
		require.Equal(t, reply.Answer == Failed, reply.Failure != nil)
		if reply.Answer != Failed {
			require.Equal(t, op == Inspect || reply.Answer == Done || (op == Count || op == Survey) && reply.Answer == Yes, reply.Sighting != nil)
			require.True(t, !op.ReadsMarker() || got.Marker != nil && got.Marker.Stamp != nil)
		}
	})
}

func FuzzDecodeCheck(f *testing.F) {
	for _, text := range []string{"", "\n\n", markerLine, markerLine + "\n\n", markerLine + "\nOOM\nzadd publish", "!NEWFORMAT\n\nset"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := DecodeCheck(text)
		require.Equal(t, err == nil, got.Marker != nil)
	})
}
