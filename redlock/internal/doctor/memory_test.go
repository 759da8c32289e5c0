package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

// No Redis takes such a policy. Servers that imitate it have their own, or tell none.
func TestAnUnknownEvictionPolicyIsReported(t *testing.T) {
	for _, policy := range []string{"eviction", ""} {
		info := transport.Info{"redis_version": "7.4.0", "maxmemory": "0", "maxmemory_policy": policy}
		fleet := Fleet{Nodes: []Node{{Examination: transport.Examination{Info: info}}}, Quorum: 1}
		findings := fleet.Diagnose()
		require.Len(t, findings, 1)
		assert.Contains(t, findings[0].Problem, `"`+policy+`" is unknown`)
		assert.Equal(t, 1, fleet.Voting())
	}
}
