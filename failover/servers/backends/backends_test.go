package backends_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/backends"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestUnknownNameListsTheValidOnes(t *testing.T) {
	_, err := backends.Open(t.Context(), "podman")
	assert.ErrorContains(t, err, `"podman": use process or docker`)
}

func TestAutomaticPrefersProcessesAndFallsBackToDocker(t *testing.T) {
	b, err := backends.Open(t.Context(), backends.Process)
	testfleet.Require(t, err)
	require.NoError(t, b.Close())
	automatic := func() string {
		b, err := backends.Open(t.Context(), backends.Automatic)
		require.NoError(t, err)
		defer b.Close()
		return b.Name()
	}
	assert.Equal(t, backends.Process, automatic())

	t.Setenv("PATH", t.TempDir())
	b, err = backends.Open(t.Context(), backends.Docker)
	testfleet.Require(t, err)
	require.NoError(t, b.Close())
	assert.Equal(t, backends.Docker, automatic())
}
