package peers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// etcdAttemptLimit is about one election. A follower forwards a write to a leader
// that it does not know to be dead, and would wait seven seconds for the answer.
const etcdAttemptLimit = 2 * time.Second

// gateway keeps a connection for each of the benchmark's goroutines, and uses no proxy.
var gateway = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 5 * time.Second}}

// etcdMessage has the fields of every request and reply that are used here.
type etcdMessage struct {
	ID       int64  `json:"ID,string,omitempty"` // of a lease
	TTL      int64  `json:"TTL,string,omitempty"`
	Lease    int64  `json:"lease,string,omitempty"`
	Name     []byte `json:"name,omitempty"`
	Key      []byte `json:"key,omitempty"`
	RangeEnd []byte `json:"range_end,omitempty"`
	Count    int64  `json:"count,string,omitempty"`
	Leader   string `json:"leader,omitempty"`
	Header   struct {
		Member   string `json:"member_id"`
		Revision int64  `json:"revision,string"`
	} `json:"header,omitzero"`
	Result *etcdMessage `json:"result,omitempty"` // of a stream
}

// post calls etcd's HTTP gateway. Its own client would raise the gRPC version of everybody who
// requires this module.
func post(ctx context.Context, addr, method string, request etcdMessage) (reply etcdMessage, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+"/v3/"+method, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	response, err := gateway.Do(call)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return reply, err
	}
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("etcd's %s: %s", method, body)
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}

func startEtcd(ctx context.Context) (lock.Deployment, error) {
	if _, err := exec.LookPath("etcd"); err != nil {
		return nil, servers.NotInstalled("etcd", "etcd-server")
	}
	return (&cluster{name: "etcd", ports: 2, command: etcdCommand, leads: etcdLeads}).start(ctx)
}

func etcdCommand(members []*proc.Daemon, i int) (*exec.Cmd, error) {
	var roster []string
	for id, m := range members {
		roster = append(roster, fmt.Sprintf("%d=http://%s", id, m.Ports[1].Addr()))
	}
	clientURL, peerURL := "http://"+members[i].Addr(), "http://"+members[i].Ports[1].Addr()
	cmd := exec.Command("etcd",
		"--name="+strconv.Itoa(i), "--data-dir=data", "--initial-cluster="+strings.Join(roster, ","),
		"--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL,
		"--pre-vote", // a member that was starved of processor time does not depose the leader
	)
	// None of the user's ETCD_ variables may reconfigure it. Version 3.4 needs this one on ARM.
	cmd.Env = []string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}
	return cmd, nil
}

func etcdLeads(ctx context.Context, addr string) (bool, error) {
	status, err := post(ctx, addr, "maintenance/status", etcdMessage{})
	if err == nil && status.Leader == "" {
		err = errNoLeader
	}
	return err == nil && status.Leader == status.Header.Member, err
}

// An etcdClient uses etcd's lock service, which runs concurrency.Mutex inside the server.
type etcdClient struct {
	sessions[etcdSession]
	cfg      lock.Config
	failures atomic.Int64 // each one moves the client on to the next server
}

// An etcdSession is a lease of etcd's, to which the keys of the client's locks are tied.
type etcdSession struct {
	*locks.Lease
	id int64
}

func connectEtcd(cfg lock.Config) (lock.Client, error) { return &etcdClient{cfg: cfg}, nil }

func (c *etcdClient) call(ctx context.Context, method string, request etcdMessage) (etcdMessage, error) {
	failures := c.failures.Load()
	reply, err := post(ctx, c.cfg.Addrs[failures%clusterSize], method, request)
	if err != nil {
		c.failures.CompareAndSwap(failures, failures+1)
	}
	return reply, err
}

func (c *etcdClient) openSession(ctx context.Context) (etcdSession, error) {
	asked := time.Now()
	granted, err := c.call(ctx, "lease/grant", etcdMessage{TTL: int64(math.Ceil(c.cfg.TTL.Seconds()))})
	if err != nil {
		return etcdSession{}, err
	}
	session := locks.NewLease(0, validFrom(asked, c.cfg), func(context.Context) error { return nil }) // it expires
	session.KeepAlive(c.cfg, func(ctx context.Context) (time.Time, error) {
		asked := time.Now()
		kept, err := c.call(ctx, "lease/keepalive", etcdMessage{ID: granted.ID})
		switch {
		case err != nil:
		case kept.Result == nil:
			err = errNoLeader
		case kept.Result.TTL <= 0:
			err = locks.ErrLost
		}
		return validFrom(asked, c.cfg), err
	})
	return etcdSession{session, granted.ID}, nil
}

// TryAcquire looks before it locks, since the service can only wait.
func (c *etcdClient) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, max(c.cfg.MaxWait, etcdAttemptLimit))
	defer cancel()
	if c.cfg.MaxWait == 0 {
		// The lock's keys start with its name and a slash, and "0" is the character after that.
		queue, err := c.call(ctx, "kv/range", etcdMessage{Key: []byte(name + "/"), RangeEnd: []byte(name + "0")})
		if err != nil || queue.Count > 0 {
			return nil, cmp.Or(err, lock.ErrHeld)
		}
	}
	session, err := c.live(func() (etcdSession, error) { return c.openSession(ctx) })
	if err != nil {
		return nil, err
	}
	held, err := c.call(ctx, "lock/lock", etcdMessage{Name: []byte(name), Lease: session.id})
	if err != nil {
		return nil, endAfter(session.Lease, err)
	}
	return leaseUnder{session, held.Header.Revision, func(ctx context.Context) error {
		_, err := c.call(ctx, "lock/unlock", etcdMessage{Key: held.Key})
		return endAfter(session.Lease, err)
	}}, nil
}
