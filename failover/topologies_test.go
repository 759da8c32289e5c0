package failover_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
)

func TestAClusterIsNotApplicableToALockThatDoesNotKnowOne(t *testing.T) {
	t.Parallel()
	r, err := failover.Run(t.Context(), "cluster-failover", hashLock, failover.Options{})
	require.NoError(t, err)
	assert.Equal(t, history.Skipped, r.Verdict)
	assert.Contains(t, r.Reason, "not applicable")
}
