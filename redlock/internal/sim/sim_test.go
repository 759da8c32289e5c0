package sim_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/sim"
)

func TestFixedSeedsKeepEveryPromise(t *testing.T) {
	simulator := sim.New()
	var acquisitions, faults int
	for seed := range uint64(seeds) {
		schedule := sim.Generate(seed)
		result := simulator.Play(schedule)
		if result.Violation != nil {
			t.Fatalf("seed %d:\n%s", seed, simulator.Explain(schedule))
		}
		acquisitions, faults = acquisitions+result.Acquisitions, faults+result.Faults
	}
	require.Greater(t, acquisitions, 5*seeds, "a lock that grants nothing keeps most promises")
	require.Greater(t, faults, 5*seeds)
}

// seeds are enough to catch most mutants; docs/simulator.md has the share.
const seeds = 150

// Each transcript broke a promise once. Its first lines say which.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/transcripts/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	simulator := sim.New()
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			schedule, err := sim.ParseTranscript(text)
			require.NoError(t, err)
			result := simulator.Play(schedule)
			require.Nil(t, result.Violation)
			require.Positive(t, result.Acquisitions)
		})
	}
}

// `make mutants` takes minutes, so this at least keeps its patches in step with the code.
func TestEveryMutantApplies(t *testing.T) {
	patches, err := filepath.Glob("testdata/mutants/*.patch")
	require.NoError(t, err)
	require.NotEmpty(t, patches)
	for _, patch := range patches {
		check := exec.Command("git", "apply", "--check", filepath.Join("redlock/internal/sim", patch))
		check.Dir = "../../.."
		output, err := check.CombinedOutput()
		assert.NoError(t, err, "%s: %s", patch, output)
	}
}

func TestARunDependsOnItsScheduleAlone(t *testing.T) {
	used, digests := sim.New(), map[uint64]bool{}
	for seed := range uint64(10) {
		schedule := sim.Generate(seed)
		parsed, err := sim.ParseTranscript([]byte("# a story\n" + schedule.String()))
		require.NoError(t, err)
		result := used.Play(schedule)
		require.Equal(t, result, sim.New().Play(parsed), "seed %d", seed)
		digests[result.Digest] = true
	}
	require.Len(t, digests, 10)
}

// Two jumps of one clock break a condition of the guarantee. The simulator must see the second
// holder, and find the few steps that lead to it.
func TestAViolationShrinksToATranscript(t *testing.T) {
	schedule := sim.Schedule{
		Setup: sim.Setup{Nodes: 1, Clients: 2, InUse: true, Synced: true, NodeTimeout: 100, Patience: 100, RejoinDelay: 5000, Latency: 100},
		Steps: []sim.Step{
			{At: 1, Do: sim.Acquire, TTL: 1000, For: 900},
			{At: 5, Do: sim.Acquire, Name: 1, TTL: 50, For: 5},
			{At: 10, Do: sim.Jump, For: 2000},
			{At: 15, Do: sim.Inspect, Client: 1},
			{At: 20, Do: sim.Acquire, Client: 1, TTL: 50, Wait: sim.Forever, For: 5},
			{At: 30, Do: sim.BackUp},
			{At: 40, Do: sim.Jump, For: 2000},
		},
	}
	simulator := sim.New()
	transcript := simulator.Explain(schedule)
	require.Contains(t, transcript, "# guarded: ")
	require.Contains(t, transcript, "node 0: jump")

	shrunk, err := sim.ParseTranscript([]byte(transcript))
	require.NoError(t, err)
	require.Equal(t, []sim.Step{schedule.Steps[0], schedule.Steps[2], schedule.Steps[4], schedule.Steps[6]}, shrunk.Steps)
	require.Equal(t, sim.Guarded, simulator.Play(shrunk).Violation.Promise)
}
