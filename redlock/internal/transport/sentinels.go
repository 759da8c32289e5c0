package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxSentinels bounds how many addresses one poll asks.
	maxSentinels = 64
	// pollLife is the least time for which dials go by the last poll, so that a burst of them asks the Sentinels once.
	pollLife = 100 * time.Millisecond
)

// sentinelClient is a client whose connections lead to the master that its group has chosen.
// go-redis alone would believe one Sentinel, which may be cut off together with an old master.
type sentinelClient struct {
	*redis.Client
	group *sentinelGroup
}

// sentinelGroup finds the master of a Sentinel address, and connects to it.
type sentinelGroup struct {
	masterName string
	listed     []string
	// login says how to connect to a Sentinel, apart from its address.
	login  redis.Options
	dialer dialer
	// pollLimit leaves the master the rest of the node timeout.
	pollLimit time.Duration
	// confirmed is set once the locker has had a master confirmed. Only a majority can give it another.
	confirmed atomic.Bool

	mu sync.Mutex
	// known is what the last majority said. A Sentinel that has just started knows no other, and
	// must not pass for the whole group.
	known membership
	addr  string
	// pollAgainAt is when a dial has to ask the Sentinels again.
	pollAgainAt time.Time
	// reign ends when another master is chosen, and that closes the connections to this one.
	reign    context.Context
	endReign context.CancelFunc
}

// membership is who belongs to a group, in the words of its Sentinels.
type membership struct {
	addrs []string
	size  int
}

// choice is the outcome of a poll.
type choice struct {
	addr string
	// byMajority is false if addr is only the best guess.
	byMajority bool
}

// opinion is what one Sentinel says.
type opinion struct {
	master string
	peers  []string
	// self tells Sentinels apart, also if one has two addresses. It is the ids of all the others.
	self string
	err  error
}

// follow polls the Sentinels, and moves the client to the master that they name.
// It stays with the last one if none answers, or if too few do to confirm another.
func (g *sentinelGroup) follow(ctx context.Context) (choice, error) {
	start := time.Now()
	chosen, heard, err := g.poll(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	// A slow poll has waited for a Sentinel that hangs, and the next would too.
	g.pollAgainAt = time.Now().Add(max(pollLife, 2*time.Since(start)))
	switch {
	case chosen.byMajority:
		g.known = heard
	case err != nil && g.addr == "":
		return choice{}, err
	case err != nil, g.confirmed.Load():
		return choice{addr: g.addr}, nil
	}
	if chosen.addr != g.addr {
		if g.endReign != nil {
			g.endReign()
		}
		g.addr = chosen.addr
		g.reign, g.endReign = context.WithCancel(context.Background())
	}
	return chosen, nil
}

func (g *sentinelGroup) master() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.addr
}

// poll asks the listed Sentinels and all that they know of, until a majority of them agree.
func (g *sentinelGroup) poll(ctx context.Context) (best choice, heard membership, err error) {
	ctx, cancel := context.WithTimeout(ctx, g.pollLimit)
	defer cancel()
	opinions := make(chan opinion, maxSentinels)
	asked := map[string]bool{}
	askAll := func(addrs []string) {
		for _, addr := range addrs {
			if !asked[addr] && len(asked) < maxSentinels {
				asked[addr] = true
				go func() { opinions <- g.ask(ctx, addr) }()
			}
		}
	}
	askAll(g.listed)
	g.mu.Lock()
	known := g.known
	g.mu.Unlock()
	leastSize := max(len(asked), known.size)
	askAll(known.addrs)

	var failures []error
	counted := map[string]bool{}
	votes := map[string]int{}
	for answers := 0; answers < len(asked) && !best.byMajority; answers++ {
		o := <-opinions
		if o.err != nil {
			failures = append(failures, o.err)
			continue
		}
		if counted[o.self] {
			continue
		}
		counted[o.self] = true
		askAll(o.peers)
		heard.addrs = append(heard.addrs, o.peers...)
		heard.size = max(heard.size, len(o.peers)+1)
		votes[o.master]++
		if votes[o.master] > votes[best.addr] {
			best.addr = o.master
		}
		best.byMajority = votes[best.addr] > max(leastSize, heard.size)/2
	}
	if best.addr == "" {
		return best, heard, noSentinel(failures)
	}
	return best, heard, nil
}

// noSentinel picks the failure that says most: a refusal comes before silence.
func noSentinel(failures []error) error {
	cause := failures[max(slices.IndexFunc(failures, fromServer), 0)]
	return fmt.Errorf("%s failed: %w", allSentinels, cause)
}

// allSentinels is also in go-redis's error for the same.
const allSentinels = "all sentinels"

// ask returns by the end of ctx.
func (g *sentinelGroup) ask(ctx context.Context, addr string) opinion {
	login := g.login
	login.Addr = addr
	sentinel, err := openWitness(ctx, &login)
	if err != nil {
		return opinion{err: err}
	}
	defer sentinel.Close()
	master := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", g.masterName)
	others := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", g.masterName)
	_, err = within(ctx, func() ([]redis.Cmder, error) {
		return sentinel.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.BatchProcess(ctx, master, others) })
	})
	if err != nil {
		return opinion{err: fmt.Errorf("%s: %w", addr, err)}
	}
	if len(master.Val()) != 2 {
		return opinion{err: errors.New(addr + " names no master")}
	}

	o := opinion{master: net.JoinHostPort(master.Val()[0], master.Val()[1])}
	var ids []string
	for _, other := range others.Val() {
		ids = append(ids, other["runid"])
		o.peers = append(o.peers, net.JoinHostPort(other["ip"], other["port"]))
	}
	slices.Sort(ids)
	o.self = strings.Join(ids, " ")
	return o
}

// dialMaster opens a connection that lasts for as long as its server is the chosen master.
func (g *sentinelGroup) dialMaster(ctx context.Context, network, _ string) (net.Conn, error) {
	g.mu.Lock()
	recent := g.addr != "" && time.Now().Before(g.pollAgainAt)
	g.mu.Unlock()
	if !recent {
		if _, err := g.follow(ctx); err != nil {
			return nil, err
		}
	}
	g.mu.Lock()
	addr, reign := g.addr, g.reign
	g.mu.Unlock()
	return g.dialer.dialUntil(ctx, reign, network, addr)
}

// DialHook takes the place of go-redis's own search for the master.
func (g *sentinelGroup) DialHook(redis.DialHook) redis.DialHook { return g.dialMaster }

func (*sentinelGroup) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (*sentinelGroup) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
