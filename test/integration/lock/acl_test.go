package lock

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// documentedACL returns the manual's two commands: for any server, and what a Cluster adds.
func documentedACL(t *testing.T) (base, forCluster []any) {
	t.Helper()
	page, err := os.ReadFile("../../../docs/operations.md")
	require.NoError(t, err)
	lines := regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindAllString(string(page), -1)
	require.Len(t, lines, 2)
	command := func(line string) (args []any) {
		for _, word := range strings.Fields(strings.Replace(line, "PASSWORD", password, 1)) {
			args = append(args, word)
		}
		return args
	}
	return command(lines[0]), command(lines[1])
}

// requireNoDenials reads the log of every server, which also has what the lock shrugs off.
func (f *fleet) requireNoDenials(except string) {
	f.t.Helper()
	for i := range f.Servers {
		entries, err := f.admin(i).ACLLog(f.ctx, 100).Result()
		require.NoError(f.t, err)
		for _, entry := range entries {
			assert.Regexp(f.t, except, entry.Object)
		}
	}
}

// The ACL rule in the manual must allow all that the lock does. Redis logs every denial,
// even one that a script swallows.
func TestTheDocumentedACLRuleIsEnough(t *testing.T) {
	t.Parallel()
	rule, _ := documentedACL(t)
	f := newFleet(t, 1)
	// A new user then has every channel, and a pattern alone would be an error.
	f.configure("acl-pubsub-default", "allchannels")
	f.run(rule)
	open := func() *redlock.Locker {
		l, err := redlock.Open([]string{"redis://locks:" + password + "@" + f.Addrs[0] + "/1"}, redlock.WithNodeTimeout(nodeTimeout))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, l.Close()) })
		return l
	}
	holder, waiter := open(), open()
	require.NoError(t, holder.Init(f.ctx))

	lease, err := holder.Acquire(f.ctx, "job", longTTL)
	require.NoError(t, err)
	require.NoError(t, lease.Extend(f.ctx))
	handle, err := lease.HandOver()
	require.NoError(t, err)
	_, err = holder.Resume(f.ctx, handle)
	require.NoError(t, err)
	finished := background(func() error {
		_, err := waiter.Once(f.ctx, "job", long, nothing)
		return err
	})
	f.awaitSubscribers()
	calls := f.count(scriptCounter)
	await(t, "the waiter has polled", func() bool { return f.count(scriptCounter) > calls+2 })
	require.NoError(t, holder.ForceRelease(f.ctx, "job"))
	require.NoError(t, receive(t, finished))

	health, err := holder.Check(f.ctx)
	require.NoError(t, err)
	require.Empty(t, health.Findings)
	_, err = holder.Repair(f.ctx)
	require.NoError(t, err)
	f.requireNoDenials(`^client`) // go-redis introduces itself with CLIENT, and carries on if it may not
}

func TestDocumentedACLOnACluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shards(3)).init()
	open := func(opts ...redlock.Option) *locker {
		return c.lockerWith(func(o *redis.ClusterOptions) { o.Username, o.Password = "locks", password }, opts...)
	}
	base, forCluster := documentedACL(t)
	c.run(base)
	_, err := open().Acquire(c.ctx, "job", redlock.WithMaxWait(soon))
	require.ErrorContains(t, err, "NOPERM")
	require.NotErrorIs(t, err, context.DeadlineExceeded)
	finding(t, open().check(), c.label(firstSlot), `NOPERM.* -> grant \+cluster\|shards`)

	c.run(forCluster)
	c.run([]any{"ACL", "LOG", "RESET"})
	useEverything(t, func() *redlock.Locker { return open().Locker })
	alice, bob := open(), open()
	c.requireWakeUps(alice, bob)
	_, err = alice.Repair(c.ctx)
	require.NoError(t, err)
	assert.Empty(t, alice.check().Findings)
	c.requireNoDenials(`^(client\||config\|get)`)
}
