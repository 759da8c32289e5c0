package serve

import (
	"bufio"
	"context"
	"io"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConnectionsAreBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := Listen(path, 0o600)
	require.NoError(t, err)
	stop, end := context.WithCancel(t.Context())
	defer end()
	go Server{}.serve(stop, listener, 2)

	ping := func() (net.Conn, string) {
		conn, err := net.Dial("unix", path)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, "PING\r\n") // one that is turned away may be closed already
		line, _ := bufio.NewReader(conn).ReadString('\n')
		return conn, line
	}
	first, _ := ping()
	_, answer := ping()
	assert.Equal(t, "+PONG\r\n", answer)
	_, answer = ping()
	assert.Equal(t, "-ERR max number of clients reached\r\n", answer)

	require.NoError(t, first.Close())
	require.Eventually(t, func() bool {
		_, answer := ping()
		return answer == "+PONG\r\n"
	}, time.Minute, 5*time.Millisecond)
}
