package transport

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// witness is one connection of the locker's own, outside every pool. It never reconnects, so
// all its answers come from the same server.
type witness struct {
	*redis.Client
	socket net.Conn
}

// openWitness connects and logs in as a client with the given options would.
func openWitness(ctx context.Context, like *redis.Options) (*witness, error) {
	socket, err := like.Dialer(ctx, like.Network, like.Addr)
	if err != nil {
		return nil, err
	}
	var used atomic.Bool
	client := redis.NewClient(&redis.Options{
		Addr: like.Addr, DB: like.DB, Protocol: like.Protocol, ClientName: like.ClientName, OnConnect: like.OnConnect,
		Username: like.Username, Password: like.Password, AuthEmptyPassword: like.AuthEmptyPassword,
		CredentialsProvider:          like.CredentialsProvider,
		CredentialsProviderContext:   like.CredentialsProviderContext,
		StreamingCredentialsProvider: like.StreamingCredentialsProvider,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			if used.Swap(true) {
				return closedSocket(), nil
			}
			return socket, nil
		},
		// The context of each question is its only time limit.
		ContextTimeoutEnabled: true, ReadTimeout: -1, WriteTimeout: -1,
		MaxRetries: -1, ConnMaxIdleTime: -1, PoolSize: 1, PipelinePoolSize: -1,
		ReadBufferSize: witnessBuffer, WriteBufferSize: witnessBuffer, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	return &witness{client, socket}, nil
}

const witnessBuffer = 4096

// closedSocket stands in for a dial error, which go-redis would log and keep retrying.
func closedSocket() net.Conn {
	socket, _ := net.Pipe()
	_ = socket.Close() // closing a pipe cannot fail
	return socket
}

// Close also ends a question that is under way.
func (w *witness) Close() error {
	_ = w.socket.Close() // the client closes it too, but only if it has used it
	return w.Client.Close()
}
