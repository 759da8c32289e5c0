package serve

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// maxPath is the room for a path in a socket's address on this system.
const maxPath = len(syscall.RawSockaddrUnix{}.Path) - 1

// Listen makes a Unix socket with the given permissions. Closing the listener removes it.
func Listen(path string, mode fs.FileMode) (net.Listener, error) {
	if strings.HasPrefix(path, "@") {
		return nil, fmt.Errorf("%s would be an abstract socket, to which every user can connect; give the path of a file", path)
	}
	if len(path) > maxPath {
		return nil, fmt.Errorf("the path has %d bytes, and a socket's can have %d", len(path), maxPath)
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	listener, err := listenPrivately(path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, mode); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// removeStale removes the socket that a killed server has left, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists, and is no socket", path)
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
		return fmt.Errorf("another process is serving %s", path)
	}
	if !errors.Is(err, errNobodyListens) {
		return err
	}
	return os.Remove(path)
}
