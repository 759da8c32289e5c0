package recipes

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

func TestRedsyncAndThisLockExcludeEachOther(t *testing.T) {
	ctx, nodes := t.Context(), testfleet.Start(t, 3).Clients()
	testlock.Init(t, nodes, redlock.WithPrefix(""))
	locker, err := besideRedsync(nodes)
	require.NoError(t, err)
	defer locker.Close()
	mutex := redsync.New(goredis.NewPool(nodes[0]), goredis.NewPool(nodes[1]), goredis.NewPool(nodes[2])).
		NewMutex("job", redsync.WithExpiry(time.Minute))

	require.NoError(t, mutex.LockContext(ctx))
	_, err = locker.TryAcquire(ctx, "job")
	require.ErrorIs(t, err, redlock.ErrHeld)
	_, err = mutex.UnlockContext(ctx)
	require.NoError(t, err)

	lease, err := locker.Acquire(ctx, "job")
	require.NoError(t, err)
	require.Error(t, mutex.TryLockContext(ctx))
	require.NoError(t, lease.Release(ctx))
	require.NoError(t, mutex.LockContext(ctx))
}

func TestRedislockAndThisLockExcludeEachOther(t *testing.T) {
	ctx, nodes := t.Context(), testfleet.Start(t, 1).Clients()
	testlock.Init(t, nodes, redlock.WithPrefix(""))
	locker, err := besideRedsync(nodes)
	require.NoError(t, err)
	defer locker.Close()

	theirs, err := redislock.Obtain(ctx, nodes[0], "job", time.Minute, &redislock.Options{Metadata: "web-1"})
	require.NoError(t, err)
	_, err = locker.TryAcquire(ctx, "job")
	require.ErrorIs(t, err, redlock.ErrHeld)
	require.NoError(t, theirs.Release(ctx))

	_, err = locker.Acquire(ctx, "job")
	require.NoError(t, err)
	_, err = redislock.Obtain(ctx, nodes[0], "job", time.Minute, nil)
	require.ErrorIs(t, err, redislock.ErrNotObtained)
}

// phpHolder holds the lock "job" until its input ends.
const phpHolder = `require 'lock.php';
$nodes = array_map(fn($addr) => sscanf($addr, '%[^:]:%d'), array_slice($argv, 1));
if (!with_lock($nodes, 'job', 600000, function () { echo "holding\n"; fgets(STDIN); })) echo "busy\n";`

func TestPHPAndThisLockExcludeEachOther(t *testing.T) {
	need(t, "php-cli php-redis", "php", "--ri", "redis")
	ctx := t.Context()
	fleet, lockers := hosts(t)
	php := func() *exec.Cmd {
		return exec.CommandContext(ctx, "php", append([]string{"-r", phpHolder, "--"}, fleet.Addrs...)...)
	}
	lease, err := lockers[0].Acquire(ctx, "job")
	require.NoError(t, err)
	out, err := php().CombinedOutput()
	require.NoError(t, err, string(out))
	assert.Equal(t, "busy", strings.TrimSpace(string(out)))
	require.NoError(t, lease.Extend(ctx), "PHP's rollback leaves other values alone")
	require.NoError(t, lockers[0].Close())

	fleet.Kill(0) // PHP's quorum, too, bears a dead node
	holder := php()
	stdin, err := holder.StdinPipe()
	require.NoError(t, err)
	stdout, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	require.Equal(t, "holding\n", line)
	_, err = lockers[1].TryAcquire(ctx, "job")
	require.ErrorIs(t, err, redlock.ErrHeld)

	require.NoError(t, stdin.Close())
	require.NoError(t, holder.Wait())
	_, err = lockers[1].Acquire(ctx, "job", redlock.WithMaxWait(time.Minute))
	require.NoError(t, err)
}
