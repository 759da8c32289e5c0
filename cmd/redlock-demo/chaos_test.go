package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChaosPrintsCountsAndExitsByThem(t *testing.T) {
	t.Parallel()
	needRedis(t)
	for _, lock := range []string{"redlock", "single"} {
		t.Run(lock, func(t *testing.T) {
			t.Parallel()
			d := newDemo(t, "chaos", "--json", "--lock", lock, "--seed", "0", "--duration", "4s", "--topology", "one-server")
			code := d.exitCode()
			var got struct {
				Lock                             string
				Acquisitions, Faults, Violations int
			}
			require.NoError(t, json.Unmarshal(d.stdout.Bytes(), &got), &d.stderr)

			assert.Equal(t, lock, got.Lock)
			assert.Positive(t, got.Acquisitions)
			assert.Positive(t, got.Faults)
			assert.Contains(t, d.stdout.String(), `"violations": `)
			assert.Equal(t, min(got.Violations, exitUnexpected), code)
			assertFits(t, d.stderr.String())
		})
	}
}

func TestChaosRefusesBadUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"redsync":   {"--lock", "redsink"},
		"cluster":   {"--topology", "ring"},
		"not -1s":   {"--duration", "-1s"},
		"not 2h0m0": {"--duration", "2h"},
		`"many"`:    {"--seed", "many"},
	} {
		assertBadUsage(t, want, append([]string{"chaos"}, args...)...)
	}
}
