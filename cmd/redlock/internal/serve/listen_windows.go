package serve

import (
	"net"

	"golang.org/x/sys/windows"
)

const errNobodyListens = windows.WSAECONNREFUSED

// listenPrivately can do no more here: the socket has the permissions of its folder.
func listenPrivately(path string) (net.Listener, error) { return net.Listen("unix", path) }
