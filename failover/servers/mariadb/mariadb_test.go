package mariadb_test

import (
	"context"
	"database/sql"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// privateTemp points TMPDIR at an empty folder, and lists that folder on request.
func privateTemp(t *testing.T) func() []os.DirEntry {
	dir := filepath.Join(t.TempDir(), "with space")
	require.NoError(t, os.Mkdir(dir, 0o700))
	t.Setenv("TMPDIR", dir)
	return func() []os.DirEntry {
		entries, _ := os.ReadDir(dir)
		return entries
	}
}

func TestServesOnlyItsOwnerAndLeavesNothing(t *testing.T) {
	files := privateTemp(t)
	s, err := mariadb.Start(t.Context())
	testfleet.Require(t, err)
	defer s.Close()

	db, err := s.Open()
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "CREATE TABLE t (id INT PRIMARY KEY)")
	require.NoError(t, err)

	for _, user := range []string{"root", "quorumlock", "nobody"} {
		stranger, err := sql.Open("mysql", user+"@tcp("+s.Addr()+")/")
		require.NoError(t, err)
		assert.ErrorContains(t, stranger.PingContext(t.Context()), "Access denied", user)
		stranger.Close()
	}

	require.NoError(t, s.Close())
	assert.Empty(t, files())
	_, err = net.Dial("tcp", s.Addr())
	assert.Error(t, err)
}

func TestCancelledStartLeavesNothing(t *testing.T) {
	files := privateTemp(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		defer cancel()
		for ctx.Err() == nil {
			if found, _ := filepath.Glob(filepath.Join(os.TempDir(), "*", "data", "ibdata1")); len(found) > 0 {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()
	_, err := mariadb.Start(ctx)
	if servers.IsUnavailable(err) {
		t.Skip(err)
	}
	assert.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, files())
}

func TestMissingPackageNamesTheRemedy(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := mariadb.Start(t.Context())
	assert.True(t, servers.IsUnavailable(err), err)
	assert.ErrorContains(t, err, "mariadb-server")
}
