package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fpmConfig = `[global]
error_log = /dev/null
[shop]
listen = %s
pm = static
pm.max_children = 16
`

// startFPM returns the socket of a php-fpm that lasts as long as the test.
func (u *user) startFPM() string {
	programs, _ := filepath.Glob("/usr/sbin/php-fpm*")
	if len(programs) == 0 {
		u.t.Skip("needs php-fpm: sudo apt-get install php-fpm")
	}
	socket := socketPath(u.t)
	u.write("fpm.conf", fmt.Sprintf(fpmConfig, socket))
	p := u.startCommand(u.command(programs[0], "-n", "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", u.path("fpm.conf")))
	u.t.Cleanup(func() {
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL) // the workers too
		p.finish()
	})
	awaitListener(u.t, socket)
	return socket
}

func TestAHundredBuyersUnderPHPFPMBuyExactlyTheStock(t *testing.T) {
	t.Parallel()
	need(t, "libfcgi-bin", "sh", "-c", "command -v cgi-fcgi")
	u := newUser(t, 3)
	s := u.serve()
	fpm := u.startFPM()
	u.write("stock", "10\n")
	shop := u.with(t, "REQUEST_METHOD=GET", "SCRIPT_FILENAME="+absolute(t, "testdata/buy.php"),
		"CLIENT="+absolute(t, "../../clients/php/Redlock.php"), "SOCKET="+s.socket, "SHOP="+u.dir)
	var buyers []*process
	arrive := func(count int, env ...string) {
		for range count {
			buyer := shop.with(t, env...)
			buyers = append(buyers, buyer.startCommand(buyer.command("cgi-fcgi", "-bind", "-connect", fpm)))
		}
	}

	arrive(4)
	arrive(1, "HANG=1")
	worker := u.pidIn("worker")
	arrive(95)
	u.fleet.Kill(0)
	require.NotEqual(t, "0", u.file("stock"), "the faults come while there is something to oversell")
	require.NoError(t, syscall.Kill(worker, syscall.SIGKILL)) // its lock has a TTL of an hour

	outcomes := map[string]int{}
	for _, buyer := range buyers {
		_, body, _ := strings.Cut(buyer.finish().stdout.String(), "\r\n\r\n")
		outcomes[body]++
	}
	assert.Equal(t, map[string]int{"bought": 10, "sold out": 89, "": 1}, outcomes)
	assert.Equal(t, "0", u.file("stock"))
}
