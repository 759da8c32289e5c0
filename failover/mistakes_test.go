package failover_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
)

type mistake string

const (
	noMistake     mistake = "no mistake"
	getThenDel    mistake = "release by GET, then DEL"
	blindRenewal  mistake = "renewal without comparing the value"
	getThenExpire mistake = "renewal by GET, then PEXPIRE"
	twoIsAQuorum  mistake = "two of five is a quorum"
	timeNotTaken  mistake = "the time spent is not taken off the lease"
	oneValue      mistake = "one value for all holders"
	keysLeft      mistake = "a failed attempt leaves its keys"
)

// handmade is a quorum lock as one is written at a whiteboard: it asks its nodes one by one, and patiently.
type handmade struct {
	mistake
	cfg   lock.Config
	nodes []*redis.Client
}

func (m mistake) contender(quorum bool) lock.Contender {
	return lock.Contender{Name: "handmade", Quorum: quorum, Open: func(cfg lock.Config) (lock.Client, error) {
		return handmade{m, cfg, cfg.RedisClients()}, nil
	}}
}

// vote asks each node, and returns when the lease ends if enough of them agreed.
func (h handmade) vote(ask func(*redis.Client) bool) (until time.Time, won bool) {
	from, needed := time.Now(), len(h.nodes)/2+1
	if h.mistake == twoIsAQuorum {
		needed = 2
	}
	for _, node := range h.nodes {
		if ask(node) {
			needed--
		}
	}
	if h.mistake == timeNotTaken {
		from = time.Now()
	}
	until = from.Add(h.cfg.TTL * 95 / 100)
	return until, needed <= 0 && time.Now().Before(until)
}

func (h handmade) TryAcquire(ctx context.Context, name string) (lock.Lease, error) {
	value := rand.Text()
	if h.mistake == oneValue {
		value = "locked"
	}
	release := func(ctx context.Context) error {
		h.vote(func(node *redis.Client) bool { return ifMine(ctx, node, h.mistake == getThenDel, value, "DEL", name) })
		return nil
	}
	var mine []*redis.Client
	until, won := h.vote(func(node *redis.Client) bool {
		set := node.SetNX(ctx, name, value, h.cfg.TTL).Val()
		if set {
			mine = append(mine, node)
		}
		return set
	})
	if !won {
		for _, node := range mine {
			if h.mistake != keysLeft {
				ifMine(ctx, node, false, value, "DEL", name)
			}
		}
		return nil, lock.ErrHeld
	}
	return locks.NewLease(0, until, release).KeepAlive(h.cfg, func(ctx context.Context) (time.Time, error) {
		until, won := h.vote(func(node *redis.Client) bool {
			if h.mistake == blindRenewal {
				return node.PExpire(ctx, name, h.cfg.TTL).Val()
			}
			return ifMine(ctx, node, h.mistake == getThenExpire, value, "PEXPIRE", name, fmt.Sprint(h.cfg.TTL.Milliseconds()))
		})
		if !won {
			return until, locks.ErrLost
		}
		return until, nil
	}), nil
}

// ifMine runs a command on a key if that has value.
func ifMine(ctx context.Context, node *redis.Client, inTwoSteps bool, value, command, key string, args ...any) bool {
	if inTwoSteps {
		return node.Get(ctx, key).Val() == value && node.Do(ctx, append([]any{command, key}, args...)...).Val() == int64(1)
	}
	const script = `if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end return redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3))`
	return node.Eval(ctx, script, []string{key}, append([]any{value, command}, args...)...).Val() == int64(1)
}

func (h handmade) Close() (err error) {
	for _, node := range h.nodes {
		err = errors.Join(err, node.Close())
	}
	return err
}

// FAILOVER_RUNS repeats each case.
func TestEachClassicMistakeIsCaught(t *testing.T) {
	t.Parallel()
	cases := newCases(t)
	defer cases.running.Wait()
	for _, c := range []struct {
		scenario string
		mistake  mistake
		quorum   bool
		want     history.Verdict
	}{
		{"two-step-release", getThenDel, true, history.TwoHolders},
		{"two-step-release", getThenDel, false, history.TwoHolders},
		{"late-renewal", blindRenewal, true, history.TwoHolders},
		// On five nodes in a row, a held PEXPIRE would fool only one.
		{"late-renewal", getThenExpire, false, history.TwoHolders},
		{"two-of-five", twoIsAQuorum, true, history.TwoHolders},
		{"late-grant", timeNotTaken, true, history.TwoHolders},
		{"late-release", oneValue, true, history.TwoHolders},
		{"split-vote", keysLeft, true, history.Stuck},
	} {
		for m, want := range map[mistake]history.Verdict{c.mistake: c.want, noMistake: history.Exclusive} {
			cases.add(fmt.Sprintf("%s/%s/quorum=%t", c.scenario, m, c.quorum), func(t *testing.T) {
				r := run(t, c.scenario, m.contender(c.quorum), failover.Options{Backend: "process"})
				assert.Equal(t, want, r.Verdict, story(r))
			})
		}
	}
}
