package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Mistake is a cause that the user can mend.
type Mistake struct {
	Problem, Remedy string
	// Unsafe is set if the node is not the independent master that the lock relies on.
	Unsafe bool

	// These become the fields of a [script.Failure].
	incurable, contested bool
}

func (m *Mistake) Error() string { return m.Problem + "; " + m.Remedy }

var (
	errClusterMember = &Mistake{
		Problem: "the node is a Redis Cluster member", Unsafe: true, incurable: true,
		Remedy: "use the whole Cluster, as redis+cluster://host:port?addr=host2:port or a *redis.ClusterClient",
	}
	errNoCluster = &Mistake{Problem: "the server is no Redis Cluster", Remedy: "use redis://host:port or a *redis.Client"}
	errReplica   = &Mistake{Problem: "the node is a replica (READONLY)", Remedy: "list independent masters", Unsafe: true}
	errSentinel  = &Mistake{
		Problem: "the node is a Sentinel, which stores no locks",
		Remedy:  "use redis+sentinel://host:port?master_name=NAME&addr=host2:port or redis.NewFailoverClient",
	}
	errNoSentinel = &Mistake{Problem: "the server is no Sentinel", Remedy: "give the Sentinels' addresses, usually on port 26379, and not the master's"}
	errMasterName = &Mistake{Problem: "the Sentinels know no master of that name", Remedy: "correct master_name; SENTINEL MASTERS lists the names"}
	errUnserved   = &Mistake{Problem: "CLUSTERDOWN no master serves the slot", Remedy: "assign it; redis-cli --cluster check shows what is missing"}
	errBlind      = &Mistake{
		Problem: "scripts may not call INFO there, so a restart or a failover would go unseen", Unsafe: true, incurable: true,
		Remedy: "grant +info, or use WithoutQuarantine (--no-quarantine), with which a restart or a failover can give two holders",
	}
	errNoTime = &Mistake{
		Problem: "scripts may not call TIME there, and the lock needs the server's clock", incurable: true,
		Remedy: "use a service that lets them",
	}
	errUndeclared = &Mistake{
		Problem: "the server refuses keys that a script has not declared, and the waiting line has such keys", incurable: true,
		Remedy: "allow them; on Dragonfly, with --default_lua_flags=allow-undeclared-keys",
	}
	errNoDialer = &Mistake{
		Problem: "the server replicates, and the client does not show how to open the new connection that confirms a master", incurable: true,
		Remedy: "give New a *redis.Client, or a type that embeds one",
	}
	errMigrating = &Mistake{
		Problem: "TRYAGAIN the slot is being moved",
		Remedy:  "wait for the resharding, or end one that was interrupted with redis-cli --cluster fix",
	}
)

// memberError says which server of a Cluster or of a Sentinel group an error came from.
type memberError struct {
	addr string
	err  error
}

func (e *memberError) Error() string { return "master " + e.addr + ": " + e.err.Error() }
func (e *memberError) Unwrap() error { return e.err }

// atMaster returns nil for nil.
func atMaster(addr string, err error) error {
	if err == nil {
		return nil
	}
	return &memberError{addr, err}
}

func fromServer(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

func timedOut(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

// mentions goes by the text, because errors from inside a script arrive wrapped in words
// that differ between Redis versions.
func mentions(err error, parts ...string) bool {
	text := err.Error()
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func keyDenied(err error) bool {
	return err != nil && redis.HasErrorPrefix(err, "NOPERM") && mentions(err, " key")
}

// ClusterIsDown reports a Cluster that serves no call until a master is back.
func ClusterIsDown(err error) bool {
	return mentions(err, "CLUSTERDOWN") || errors.Is(err, redis.ErrClusterTopologyUnhealthy)
}

func slotIsMoving(err error) bool {
	_, asked := redis.IsAskError(err)
	return asked || mentions(err, "TRYAGAIN", "non local key", "during rehashing") // the last two are for a key that is not declared
}

// diagnose is Explain for a whole call, and may ask the node more.
func (n *Node) diagnose(ctx context.Context, err error) *script.Failure {
	if n.cluster != nil && !slotIsMoving(err) {
		// The slot may have a new master. With retries off, go-redis would not look.
		n.cluster.ReloadState(ctx)
	}
	if mentions(err, "unknown command") && n.isSentinel(ctx) {
		return &script.Failure{Err: errSentinel, Incurable: true}
	}
	if mentions(err, notFromScripts) {
		err = cmp.Or(n.probe(ctx), err)
	}
	return n.Explain(err)
}

func (n *Node) isSentinel(ctx context.Context) bool {
	server := n.client()
	if n.cluster != nil && len(n.cluster.Options().Addrs) > 0 {
		// Without a map of slots, the Cluster client sends nothing.
		o := n.cluster.Options()
		server = redis.NewClient(&redis.Options{
			Addr: o.Addrs[0], Dialer: o.Dialer, Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig, ContextTimeoutEnabled: true,
		})
		defer server.Close()
	}
	return strings.Contains(server.Info(ctx, "server").Val(), "_mode:sentinel")
}

// Explain names the cause of a node's error, and says whether waiting can cure it.
func (n *Node) Explain(err error) *script.Failure {
	if member, ok := errors.AsType[*memberError](err); ok {
		failure := n.Explain(member.err)
		failure.Err = atMaster(member.addr, failure.Err)
		return failure
	}
	if m, ok := errors.AsType[*Mistake](err); ok {
		return &script.Failure{Err: m, Incurable: m.incurable, Contested: m.contested}
	}
	if n.Sentinel && mentions(err, "unknown command 'sentinel'", "unknown command `sentinel`") {
		return &script.Failure{Err: errNoSentinel, Incurable: true}
	}
	// A server that does not know a command echoes its arguments, which for AUTH is the password.
	if command, _, echoed := strings.Cut(err.Error(), ", with args beginning with"); echoed {
		return &script.Failure{Err: errors.New(command), Incurable: true}
	}
	// A secret that has worked may be in the middle of a change, so waiting can cure its refusal.
	neverWorked := !n.answered.Load()
	if _, ok := errors.AsType[*secretError](err); ok {
		return &script.Failure{Err: err, Incurable: neverWorked}
	}
	switch {
	case mentions(err, "tls: certificate required", "tls: bad certificate", "tls: unknown certificate", "tls: expired certificate", "tls: handshake failure"):
		m := &Mistake{Problem: "the server refuses this client: " + err.Error(), Remedy: "give a client certificate that it accepts"}
		return &script.Failure{Err: m, Incurable: neverWorked}
	case mentions(err, "x509: "):
		return &script.Failure{Err: err, Incurable: neverWorked}
	case timedOut(err) || errors.Is(err, redis.ErrPoolTimeout):
		return &script.Failure{Err: &timeoutError{fmt.Errorf("%w: %w", n.silence(nil), err)}}
	case n.cluster == nil && mentions(err, "CLUSTERNODE", "CLUSTERDOWN", "CROSSSLOT", "MOVED "):
		return &script.Failure{Err: errClusterMember, Incurable: true}
	case mentions(err, "cluster support disabled"):
		return &script.Failure{Err: errNoCluster, Incurable: true}
	case mentions(err, "Hash slot not served", "cluster has no nodes"):
		return &script.Failure{Err: errUnserved}
	case refusesUndeclaredKeys(err):
		return n.Explain(errUndeclared)
	case slotIsMoving(err):
		return &script.Failure{Err: errMigrating}
	case mentions(err, "NOAUTH", "Protocol error: unauthenticated"): // Redis does not even read a long command before a login
		return n.loginFailure(err, "NOAUTH the server needs a password")
	case mentions(err, "WRONGPASS"):
		return n.loginFailure(err, "WRONGPASS the user or the password is wrong, or the user is disabled")
	case mentions(err, "READONLY"):
		return &script.Failure{Err: errReplica}
	case n.Sentinel && mentions(err, redis.Nil.Error()):
		return &script.Failure{Err: errMasterName, Incurable: true}
	case (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) && !n.tls && neverWorked:
		return &script.Failure{Err: fmt.Errorf("%w; if the server needs TLS, use rediss", err)}
	}
	incurable := errors.Is(err, redis.ErrClosed) || mentions(err,
		"NOPERM", "without any password configured", "user executing the script", "ACL failure",
		"NEWFORMAT", "NODELIST", "TOKENLIMIT", "DB index is out of range", notFromScripts)
	return &script.Failure{Err: err, Incurable: incurable}
}

func (n *Node) loginFailure(err error, problem string) *script.Failure {
	m := &Mistake{Problem: problem, Remedy: "give the right login, in a URL as user:password@host or :password@host, " + howToEscape}
	switch {
	case n.Sentinel && mentions(err, allSentinels):
		m.Remedy = "it is the Sentinels that refuse: their login goes before the URL's @, and the master's in its query, as username and password, " + howToEscape
	case n.Sentinel:
		m.Remedy = "it is the master that refuses: its login goes in the URL's query, as username and password, " + howToEscape
	}
	return &script.Failure{Err: m, Incurable: !n.answered.Load()}
}

type timeoutError struct{ error }

func (e *timeoutError) Unwrap() error { return e.error }

// Silence is the error of a node that did not answer in time. last is its last error, or nil.
func (n *Node) Silence(last error) error { return n.atOwnMaster(n.silence(last)) }

// atOwnMaster adds the address that the client uses for the node, where the node's label is another.
func (n *Node) atOwnMaster(err error) error {
	_, named := errors.AsType[*memberError](err)
	if addr := n.masterAddr(); addr != "" && !named {
		return atMaster(addr, err)
	}
	return err
}

// masterAddr is where the client now sends the calls of a Cluster's vote or a Sentinel group, or else empty.
func (n *Node) masterAddr() string {
	if n.group != nil {
		return n.group.master()
	}
	if n.cluster == nil {
		return ""
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel() // only the map that the client has already
	owner, err := n.cluster.MasterForKey(ended, n.Meta())
	if err != nil {
		return ""
	}
	return owner.Options().Addr
}

func (n *Node) silence(last error) error {
	text := fmt.Sprintf("no answer within the node timeout of %s", n.NodeTimeout)
	if full := n.Congestion(); full != nil {
		return fmt.Errorf("%s: %w", text, full)
	}
	if _, sameAgain := errors.AsType[*timeoutError](last); last != nil && !sameAgain {
		return fmt.Errorf("%s; its last error: %w", text, last)
	}
	if n.tls && !n.answered.Load() {
		text += " (a server without TLS is silent to rediss)"
	}
	return errors.New(text)
}

// Congestion is not nil while the client's pool has no connection to spare, which looks
// just like a node that does not answer.
func (n *Node) Congestion() error {
	if n.poolSize == 0 {
		return nil
	}
	if stats := n.client().PoolStats(); int(stats.TotalConns)-int(stats.IdleConns) < n.poolSize {
		return nil
	}
	return fmt.Errorf("all %d connections of the client's pool are in use; raise PoolSize, or give the locker clients of its own", n.poolSize)
}
