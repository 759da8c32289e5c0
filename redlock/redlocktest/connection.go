package redlocktest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// connection is the server's end of a pipe to a go-redis client. The two speak RESP2, Redis's
// protocol, so the locker needs no other way to reach this server than a real one.
type connection struct {
	feelsOutages bool
	// outbox lets the server go on while the client is not reading. A pipe has no buffer.
	outbox chan reply
}

const outboxSize = 64

// client returns a go-redis client whose connections are pipes to s.
func (s *server) client(feelsOutages bool) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: "redlocktest", Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		// go-redis shares the timers of a full pool between clients, which two synctest bubbles must not do.
		PoolSize: 1024,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			clientEnd, serverEnd := net.Pipe()
			go s.serve(serverEnd, &connection{feelsOutages: feelsOutages, outbox: make(chan reply, outboxSize)})
			return clientEnd, nil
		},
	})
}

// serve answers commands until the client hangs up.
func (s *server) serve(pipe net.Conn, c *connection) {
	hungUp := make(chan struct{})
	defer close(hungUp)
	go func() {
		for {
			select {
			case r := <-c.outbox:
				_, _ = io.WriteString(pipe, string(r)) // the next read sees a hang-up too
			case <-hungUp:
				return
			}
		}
	}()

	requests := bufio.NewReader(pipe)
	for {
		command, err := readCommand(requests)
		if err != nil {
			return
		}
		c.outbox <- s.run(c, strings.ToLower(command[0]), command[1:])
	}
}

// offer drops a message for which there is no room. A waiter that misses one finds out by polling.
func (c *connection) offer(message reply) {
	select {
	case c.outbox <- message:
	default:
	}
}

// readCommand reads an array of strings.
func readCommand(r *bufio.Reader) ([]string, error) {
	var count int
	if _, err := fmt.Fscanf(r, "*%d\r\n", &count); err != nil {
		return nil, err
	}
	command := make([]string, count)
	for i := range command {
		var size int
		if _, err := fmt.Fscanf(r, "$%d\r\n", &size); err != nil {
			return nil, err
		}
		line := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(r, line); err != nil {
			return nil, err
		}
		command[i] = string(line[:size])
	}
	return command, nil
}

// reply is encoded already.
type reply string

func text(s string) reply { return reply(fmt.Sprintf("$%d\r\n%s\r\n", len(s), s)) }

func failure(message string) reply {
	return reply("-" + strings.Join(strings.Fields(message), " ") + "\r\n")
}

func array(items ...reply) reply {
	var encoded strings.Builder
	fmt.Fprintf(&encoded, "*%d\r\n", len(items))
	for _, item := range items {
		encoded.WriteString(string(item))
	}
	return reply(encoded.String())
}
