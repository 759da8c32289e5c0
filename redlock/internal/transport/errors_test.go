package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

type serverError string

func (e serverError) Error() string { return string(e) }
func (serverError) RedisError()     {}

var (
	errRefused = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	errTimeout = &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}
)

func plainNode() *Node {
	return &Node{Client: script.Client{NodeTimeout: time.Second}, answered: new(atomic.Bool)}
}

func TestWhichErrorsWaitingCanCure(t *testing.T) {
	for err, incurable := range map[error]bool{
		io.EOF: false, errRefused: false, errTimeout: false, redis.ErrPoolTimeout: false, redis.ErrClosed: true,

		serverError("LOADING Redis is loading the dataset in memory"):                 false,
		serverError("OOM command not allowed when used memory > 'maxmemory'"):         false,
		serverError("READONLY You can't write against a read only replica."):          false,
		serverError("ERR undeclared keys were accessed during rehashing of the slot"): false,
		serverError("ERR script tried accessing undeclared key"):                      true,
		serverError("NOAUTH Authentication required."):                                true,
		serverError("WRONGPASS invalid username-password pair"):                       true,
		serverError("NOPERM this user has no permissions to run 'evalsha'"):           true,
		serverError("ERR The user executing the script can't run this command"):       true,
		serverError("ERR DB index is out of range"):                                   true,
		serverError("NEWFORMAT the node stores format 2"):                             true,
		serverError("NODELIST this client lists 3 nodes"):                             true,
		serverError("TOKENLIMIT the fencing token would reach 2^53"):                  true,
		errors.New("tls: failed to verify certificate: x509: certificate expired"):    true,
	} {
		assert.Equal(t, incurable, plainNode().Explain(err).Incurable, "%v", err)
	}
}

func TestAClustersErrorsPassOnlyForItsOwnClient(t *testing.T) {
	for _, err := range []error{serverError("CLUSTERDOWN The cluster is down"), serverError("MOVED 8192 127.0.0.1:7001")} {
		assert.Equal(t, &script.Failure{Err: errClusterMember, Incurable: true}, plainNode().Explain(err))
		assert.Equal(t, &script.Failure{Err: err}, (&Node{cluster: &redis.ClusterClient{}, answered: new(atomic.Bool)}).Explain(err))
	}
}

func TestAnEchoedPasswordIsDropped(t *testing.T) {
	got := plainNode().Explain(serverError("ERR unknown command 'auth', with args beginning with: 'SECRET'"))
	assert.EqualError(t, got.Err, "ERR unknown command 'auth'")
}

func TestSilenceNamesTheLastErrorUnlessItWasSilenceToo(t *testing.T) {
	n := plainNode()
	assert.ErrorIs(t, n.Silence(errRefused), syscall.ECONNREFUSED)
	assert.EqualError(t, n.Silence(n.Explain(errTimeout).Err), "no answer within the node timeout of 1s")
}

func TestOnlyABrokenConnectionIsWorthASecondCopy(t *testing.T) {
	for err, broken := range map[error]bool{
		io.EOF: true, &net.OpError{Op: "write", Err: syscall.EPIPE}: true,
		nil: false, errRefused: false, errTimeout: false, serverError("NOSCRIPT"): false,
	} {
		assert.Equal(t, broken, brokenConnection(err), "%v", err)
	}
}
