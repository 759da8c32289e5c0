package proc

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below the ephemeral ranges of Linux and macOS, so no outgoing
// connection takes the port of a server that is down. The same holds for a
// Redis Cluster bus, which listens 10,000 higher.
const (
	firstPort    = 12000
	portCount    = 10000
	portAttempts = 200
)

// Port is a loopback TCP port that no other user of this package, in any
// process, is given before Release, whether or not something listens on it.
type Port struct {
	Number int

	// claim is the UDP port of the same number: a machine-wide lock that
	// leaves the TCP port free and ends with this process.
	claim net.PacketConn
}

// ReservePort reserves a port that is free now, for a child to listen on.
func ReservePort() (*Port, error) {
	var err error
	for range portAttempts {
		port := &Port{Number: firstPort + rand.IntN(portCount)}
		if port.claim, err = net.ListenPacket("udp4", port.Addr()); err != nil {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp4", port.Addr()); err == nil {
			return port, listener.Close()
		}
		port.Release()
	}
	return nil, fmt.Errorf("no free loopback port from %d to %d: %w", firstPort, firstPort+portCount-1, err)
}

// Addr returns the port as 127.0.0.1:port.
func (p *Port) Addr() string { return "127.0.0.1:" + p.String() }

// String returns the port's number.
func (p *Port) String() string { return strconv.Itoa(p.Number) }

// Release ends the reservation. It is safe twice.
func (p *Port) Release() { p.claim.Close() }
