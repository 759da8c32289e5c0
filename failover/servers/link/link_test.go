package link_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorumlock/quorumlock/failover/servers/link"
)

const (
	patience = time.Minute            // for what must happen
	silence  = 100 * time.Millisecond // for what must not
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// wire is a link with the test at both ends.
type wire struct {
	*link.Link
	t      *testing.T
	target net.Listener
}

func newWire(t *testing.T, markers ...string) wire {
	t.Parallel()
	target, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { target.Close() })
	l, err := link.New(target.Addr().String(), markers...)
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return wire{l, t, target}
}

type end struct {
	net.Conn
	t *testing.T
}

func (w wire) connect() (client, server end) {
	c, err := net.Dial("tcp", w.Addr())
	require.NoError(w.t, err)
	s, err := w.target.Accept()
	require.NoError(w.t, err)
	w.t.Cleanup(func() { c.Close(); s.Close() })
	return end{c, w.t}, end{s, w.t}
}

func (w wire) await(count func(link.Direction) int64, dir link.Direction, want int64) {
	w.t.Helper()
	require.Eventually(w.t, func() bool { return count(dir) == want }, patience, time.Millisecond)
}

func (e end) send(text string) {
	_, err := io.WriteString(e, text)
	require.NoError(e.t, err)
}

func (e end) read(n int, timeout time.Duration) (string, error) {
	require.NoError(e.t, e.SetReadDeadline(time.Now().Add(timeout)))
	buf := make([]byte, n)
	n, err := io.ReadFull(e, buf)
	return string(buf[:n]), err
}

func (e end) gets(want string) {
	e.t.Helper()
	got, err := e.read(len(want), patience)
	require.NoError(e.t, err)
	require.Equal(e.t, want, got)
}

func (e end) getsNothing() {
	e.t.Helper()
	_, err := e.read(1, silence)
	require.ErrorIs(e.t, err, os.ErrDeadlineExceeded)
}

func (e end) isClosed() {
	e.t.Helper()
	_, err := e.read(1, patience)
	require.Error(e.t, err)
	require.NotErrorIs(e.t, err, os.ErrDeadlineExceeded)
}

func TestDelayAppliesToOneDirectionAndEndsAtHeal(t *testing.T) {
	w := newWire(t)
	client, server := w.connect()
	w.Apply(link.Effect{Direction: link.Requests, Delay: silence})
	w.Apply(link.Effect{Direction: link.Replies, Delay: time.Hour})
	start := time.Now()
	client.send("ask")
	server.gets("ask")
	assert.GreaterOrEqual(t, time.Since(start), silence)

	server.send("answer")
	client.getsNothing()
	w.Heal()
	client.gets("answer")
}

func TestHeldRequestArrivesAfterItsSenderHungUp(t *testing.T) {
	w := newWire(t)
	client, server := w.connect()
	w.Apply(link.Effect{Direction: link.Requests, Hold: true})
	client.send("late")
	client.Close()
	w.await(w.Held, link.Requests, 4)
	server.send("to nobody")
	server.getsNothing()

	w.Deliver()
	server.gets("late")
	server.isClosed()
	w.await(w.Held, link.Requests, 0)
	w.await(w.Held, link.Replies, 0)
}

func TestDroppedRequestNeverArrives(t *testing.T) {
	w := newWire(t)
	client, server := w.connect()
	w.Apply(link.Effect{Direction: link.Requests, Hold: true})
	client.send("doomed")
	w.await(w.Held, link.Requests, 6)
	w.Cut()
	w.Deliver()
	server.isClosed()

	client, server = w.connect()
	client.send("next")
	server.gets("next")
}

func TestLostReplyFollowsARequestThatArrived(t *testing.T) {
	w := newWire(t)
	client, server := w.connect()
	idleClient, idleServer := w.connect()
	w.Apply(link.Effect{Direction: link.Replies, Lose: true})
	client.send("ask")
	server.gets("ask")
	server.send("answer")
	w.await(w.Lost, link.Replies, 6)
	client.getsNothing()

	w.Heal()
	client.isClosed()
	idleServer.send("unharmed")
	idleClient.gets("unharmed")
}

func TestPartitionHidesEvenAHangUp(t *testing.T) {
	w := newWire(t)
	w.Apply(link.Effect{Direction: link.Both, Lose: true})
	client, server := w.connect()
	client.send("ask")
	client.Close()
	server.getsNothing()
	w.await(w.Lost, link.Requests, 3)
	w.Heal()
	server.isClosed()
}

func TestSelectiveLinkSparesOtherConnections(t *testing.T) {
	w := newWire(t, "PSYNC")
	replica, master := w.connect()
	client, server := w.connect()
	replica.send("PSYNC")
	master.gets("PSYNC")

	w.Apply(link.Effect{Direction: link.Both, Hold: true})
	master.send("write")
	replica.getsNothing()
	w.Cut()
	replica.isClosed()
	client.send("ask")
	server.gets("ask")
}

func TestLaterConnectionOvertakesAStrandedOne(t *testing.T) {
	w := newWire(t)
	client, server := w.connect()
	w.Strand()
	client.send("original")
	client.Close()
	w.await(w.Held, link.Requests, 8)

	retrying, answering := w.connect()
	retrying.send("retry")
	answering.gets("retry")
	server.getsNothing()
	w.Deliver()
	server.gets("original")
}

func TestSelectiveLinkStrandsOnlyItsOwn(t *testing.T) {
	w := newWire(t, "SUBSCRIBE")
	subscriber, publisher := w.connect()
	client, server := w.connect()
	subscriber.send("SUBSCRIBE")
	publisher.gets("SUBSCRIBE")

	w.Strand()
	publisher.send("news")
	subscriber.getsNothing()
	client.send("ask")
	server.gets("ask")
	w.Heal()
	subscriber.gets("news")
}

func TestRedirectMovesOnlyLaterConnections(t *testing.T) {
	w := newWire(t)
	client, oldServer := w.connect()
	moved, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer moved.Close()

	w.Redirect(moved.Addr().String())
	w.target = moved
	laterClient, newServer := w.connect()
	laterClient.send("new")
	newServer.gets("new")
	client.send("old")
	oldServer.gets("old")
}
