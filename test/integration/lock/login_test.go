package lock

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
)

// setPassword gives the user "app" a new password on every node, and closes its connections.
func (f *fleet) setPassword(secret string) {
	f.t.Helper()
	f.run([]any{"ACL", "SETUSER", "app", "reset", "on", ">" + secret, "~*", "&*", "+@all"})
	f.run([]any{"CLIENT", "KILL", "USER", "app"})
}

// awaitRefusedLogins waits until node 0 has refused more logins than one call would try.
func (f *fleet) awaitRefusedLogins(waiter <-chan error) {
	f.t.Helper()
	const several = 12
	await(f.t, "the waiter has tried again", func() bool {
		var refused int64
		for _, entry := range f.admin(0).ACLLog(f.ctx, 10).Val() {
			refused += entry.Count
		}
		return refused > several || len(waiter) > 0
	})
}

// waitBehindAHolder has l wait for a lock, and returns what frees that.
func (f *fleet) waitBehindAHolder(l *redlock.Locker) (waiter <-chan error, release func()) {
	f.t.Helper()
	require.NoError(f.t, l.Do(f.ctx, "first", nothing))
	lease := f.locker().hold("job")
	waiter = background(func() error { return l.Do(f.ctx, "job", nothing) })
	f.awaitSubscribers()
	return waiter, func() { require.NoError(f.t, lease.Release(f.ctx)) }
}

func TestAPasswordThatHasWorkedMayBeRefusedForAMoment(t *testing.T) {
	t.Parallel()
	f := usedFleet(t, 1)
	f.setPassword(password)
	waiter, release := f.waitBehindAHolder(f.open("redis://app:" + password + "@" + f.Addrs[0]))

	f.setPassword("another")
	f.awaitRefusedLogins(waiter)
	f.setPassword(password)
	release()
	require.NoError(t, receive(t, waiter))
}

func TestTheAdviceOnEscapingWorksForEveryPassword(t *testing.T) {
	t.Parallel()
	const secret = `a^"<>[]{}|\ ,;+&=/?#%@:é` + "`"
	var escaped strings.Builder
	for _, b := range []byte(secret[1:]) {
		fmt.Fprintf(&escaped, "%%%02X", b)
	}
	f := usedFleet(t, 1)
	group, _ := f.sentinels(1)
	f.setPassword(secret)

	_, err := redlock.Open([]string{`redis://app:a^"@` + f.Addrs[0]})
	require.ErrorContains(t, err, "every character of the password but letters and digits")
	for _, url := range []string{
		"redis://app:a" + escaped.String() + "@" + f.Addrs[0],
		sentinelURL(group, "") + "&username=app&password=a" + escaped.String(),
	} {
		assert.NoError(t, f.open(url).Do(f.ctx, "job", nothing))
	}
}
