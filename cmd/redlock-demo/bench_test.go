package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/bench"
)

func TestBenchRunsOnlyWhatWasChosen(t *testing.T) {
	needRedis(t)
	d := newDemo(t, "bench", "--json", "--workload", "one-goroutine", "--lock", "redlock,redsync", "--rounds", "2", "--duration", "20ms")
	var got bench.Report
	require.NoError(t, json.Unmarshal([]byte(d.output()), &got))

	require.Len(t, got.Workloads, 1)
	require.Len(t, got.Workloads[0].Results, 2)
	assert.Equal(t, "redsync", got.Workloads[0].Results[1].Lock)
	assert.Contains(t, got.Workloads[0].Results[1].Metrics, "cycles_per_second")
	assert.Contains(t, d.stderr.String(), "[4/4] one-goroutine: quorumlock")
}

func TestBenchRefusesBadUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"hot-name":         {"--workload", "hot"},
		"redsync-failfast": {"--lock", "failfast"},
		"not 0":            {"--full", "--rounds", "0"},
		"none of the":      {"--workload", "hot-name", "--lock", "redislock"},
	} {
		assertBadUsage(t, want, append([]string{"bench"}, args...)...)
	}
}
