package check

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/quorumlock/quorumlock/failover/history"
)

// parse turns "A:acquired B:gave-up:held" into events at the times 1, 2, ..., on a real counter.
func parse(script string) (events []history.Event) {
	var counter int64
	read := map[string]int64{}
	for i, word := range strings.Fields(script) {
		parts := strings.Split(word, ":")
		e := history.Event{At: time.Duration(i + 1), Lane: parts[0], Kind: history.Kind(parts[1]), Held: len(parts) > 2}
		switch e.Kind {
		case history.Read:
			read[e.Lane] = counter
		case history.Write:
			counter = read[e.Lane] + 1
		}
		e.Value = counter
		events = append(events, e)
	}
	return events
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		script  string
		verdict history.Verdict
		data    history.Data
	}{
		"turns":                         {"A:acquired n:fault A:left B:acquired B:left", history.Exclusive, history.Intact},
		"a loss ends a section":         {"A:acquired n:fault A:lost B:acquired", history.Exclusive, history.Intact},
		"nested":                        {"A:acquired B:acquired B:left A:left", history.TwoHolders, history.Intact},
		"a holder that never leaves":    {"A:acquired B:acquired B:left", history.TwoHolders, history.Intact},
		"an entry as the last event":    {"A:acquired B:acquired", history.TwoHolders, history.Intact},
		"an overlap outranks an outage": {"A:acquired B:acquired A:left B:left n:fault C:gave-up", history.TwoHolders, history.Intact},
		"down":                          {"A:acquired A:left n:fault B:refused B:gave-up", history.Unavailable, history.Intact},
		"held by nobody":                {"A:fault B:gave-up:held", history.Stuck, history.Intact},
		"down, then back":               {"n:fault A:gave-up n:repair A:acquired", history.Exclusive, history.Intact},
		"taken once, then stuck":        {"n:fault A:acquired A:left B:gave-up:held", history.Stuck, history.Intact},
		"giving up on a live holder":    {"n:fault A:acquired B:gave-up:held A:left", history.Exclusive, history.Intact},
		"updates in turn":               {"A:acquired A:read A:write A:left B:acquired B:read B:write", history.Exclusive, history.Intact},
		"a lost update":                 {"A:acquired A:read B:acquired B:read B:write A:write", history.TwoHolders, history.Corrupted},
		"a fenced write":                {"A:acquired A:read B:acquired B:read B:write A:fenced", history.TwoHolders, history.Intact},
		"a second read catches up":      {"A:acquired A:read B:acquired B:read B:write A:read A:write", history.TwoHolders, history.Intact},
		"leases that end at once":       {"A:acquired A:lost n:fault B:acquired B:lost", "no-progress", history.Intact},
		"a read and no write":           {"n:fault A:acquired A:read A:left", "no-progress", history.Intact},
		"fenced off while alone":        {"n:fault A:acquired A:fenced A:left", "no-progress", history.Intact},
		"work before the fault only":    {"A:acquired A:read A:write A:left n:fault B:acquired B:read B:lost", "no-progress", history.Intact},
		"a loss after the write":        {"n:fault A:acquired A:read A:write A:lost", history.Exclusive, history.Intact},
		"a second try finishes":         {"n:fault A:acquired A:lost A:acquired A:read A:write A:left", history.Exclusive, history.Intact},
		"a write after leaving":         {"A:acquired A:read A:lost B:acquired B:read A:write B:write", history.Exclusive, history.Corrupted},
	} {
		t.Run(name, func(t *testing.T) {
			f, err := History(parse(c.script))
			require.NoError(t, err)
			assert.Equal(t, c.verdict, f.Verdict)
			assert.Equal(t, c.data, f.Data)
		})
	}
}

func TestHistoriesWithoutAVerdict(t *testing.T) {
	for script, want := range map[string]string{
		"":                                  ErrInconclusive.Error(),
		"A:acquired A:left n:fault":         ErrInconclusive.Error(),
		"n:fault A:refused":                 ErrInconclusive.Error(),
		"A:acquired n:fault B:gave-up:held": ErrInconclusive.Error(),
		"A:left":                            "A leaves at 1ns but is not inside",
		"A:acquired A:acquired":             "A enters at 2ns but is already inside",
	} {
		_, err := History(parse(script))
		assert.ErrorContains(t, err, want, script)
	}
}

func TestFindingsCarryTheirIntervals(t *testing.T) {
	f, err := History([]history.Event{
		{At: 10, Lane: "A", Kind: history.Acquired, ValidUntil: 40, Token: 7},
		{At: 11, Lane: "A", Kind: history.Read},
		{At: 20, Lane: "A", Kind: history.Renewed, ValidUntil: 50},
		{At: 30, Lane: "B", Kind: history.Acquired},
		{At: 31, Lane: "B", Kind: history.Read},
		{At: 32, Lane: "B", Kind: history.Write, Value: 1},
		{At: 33, Lane: "A", Kind: history.Write, Value: 1},
		{At: 35, Lane: "A", Kind: history.Left},
		{At: 60, Lane: "B", Kind: history.Lost, ValidUntil: 59},
	})
	require.NoError(t, err)
	assert.Equal(t, history.Findings{
		Verdict: history.TwoHolders, Data: history.Corrupted,
		Sections:    []history.Section{{Client: "A", From: 10, To: 35, ValidUntil: 50, Token: 7}, {Client: "B", From: 30, To: 60, ValidUntil: 59}},
		Overlaps:    []history.Overlap{{First: "A", Second: "B", From: 30, To: 35}},
		LostUpdates: []history.LostUpdate{{At: 33, Writer: "A", Victim: "B", Value: 1}},
	}, f)
}

func TestEqualTimesCountInTheOrderGiven(t *testing.T) {
	for script, want := range map[string]history.Verdict{
		"A:acquired A:left B:acquired B:left": history.Exclusive,
		"A:acquired B:acquired A:left B:left": history.TwoHolders,
	} {
		events := parse(script)
		for i := range events {
			events[i].At = 5
		}
		f, err := History(events)
		require.NoError(t, err)
		assert.Equal(t, want, f.Verdict, script)
	}
}

// The twin runs the clients on a real counter and counts heads at each entry.
func TestCheckAgreesWithASimulation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cycle := []history.Kind{history.Acquired, history.Read, history.Write, history.Left}
		var events []history.Event
		var step, read [4]int
		var counter, writes, inside, meetings int
		for i, client := range rapid.SliceOfN(rapid.IntRange(0, 3), 1, 40).Draw(t, "schedule") {
			kind := cycle[step[client]%len(cycle)]
			step[client]++
			switch kind {
			case history.Acquired:
				meetings += inside
				inside++
			case history.Read:
				read[client] = counter
			case history.Write:
				counter = read[client] + 1
				writes++
			case history.Left:
				inside--
			}
			events = append(events, history.Event{At: time.Duration(i), Lane: fmt.Sprint(client), Kind: kind, Value: int64(counter)})
		}

		f, err := History(events)
		require.NoError(t, err)
		assert.Len(t, f.Overlaps, meetings)
		assert.Equal(t, meetings > 0, f.Verdict == history.TwoHolders)
		assert.Equal(t, counter != writes, f.Data == history.Corrupted)
	})
}
