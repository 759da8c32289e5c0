//go:build unix

package serve

import (
	"net"
	"syscall"
)

const errNobodyListens = syscall.ECONNREFUSED

// listenPrivately leaves no moment in which another user could connect.
func listenPrivately(path string) (net.Listener, error) {
	before := syscall.Umask(0o077)
	defer syscall.Umask(before)
	return net.Listen("unix", path)
}
