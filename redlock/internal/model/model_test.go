package model_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/redlock/internal/model"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// The real server's clock stands still between steps, so the two must agree exactly: in every
// reply, key, expiry and wake-up.
func TestTheModelAgreesWithRedis(t *testing.T) {
	p := newPair(t)
	answers := map[string]bool{}
	for step := range 3000 {
		p.passTime()
		p.maybeDisturb()
		batch := p.randomBatch()
		text := p.play(batch, fmt.Sprint("step ", step))

		var result script.Result
		result.Decode(text, batch)
		require.Nil(t, result.Failure, text)
		for i, reply := range result.Replies {
			answers[fmt.Sprint(batch.Requests[i].Op, reply.Answer)] = true
		}
		if result.Marker != nil {
			p.seen = result.Marker.Stamp
		}
	}
	for op := script.Acquire; op <= script.Admit; op++ {
		require.True(t, answers[fmt.Sprint(op, script.Yes)], "%s never succeeded, so the comparison is too weak", op)
	}
	for _, seen := range []string{
		fmt.Sprint(script.Acquire, script.No), fmt.Sprint(script.Acquire, script.Late), fmt.Sprint(script.Acquire, script.Failed),
		fmt.Sprint(script.Once, script.Done), fmt.Sprint(script.Resume, script.Used), fmt.Sprint(script.Renew, script.No),
		fmt.Sprint(script.Acquire, script.Abstained), fmt.Sprint(script.Acquire, script.Unconfirmed),
	} {
		require.True(t, answers[seen], "no reply was %q", seen)
	}
	require.Positive(t, p.wakeUps)
}

// pair is a real server and its model.
type pair struct {
	*rand.Rand
	t       *testing.T
	server  *servers.Server
	real    *redis.Client
	sub     *redis.PubSub
	model   model.Redis
	lua     *model.Interpreter
	space   script.Keyspace
	now     time.Time
	wakeUps int
	seen    *script.Stamp
}

func newPair(t *testing.T) *pair {
	f := testfleet.Start(t, 1, testfleet.WithConfig(servers.Config{FakeClock: true}))
	p := &pair{Rand: rand.New(rand.NewPCG(1, 2)), t: t, server: f.Servers[0], lua: model.NewInterpreter(), space: script.NewKeyspace("lock:")}
	p.now, p.model.Keys = time.Now().Truncate(time.Second), model.Keys{}
	p.real = redis.NewClient(&redis.Options{Addr: f.Addrs[0]})
	p.sub = p.real.PSubscribe(t.Context(), "*")
	t.Cleanup(func() { _, _ = p.sub.Close(), p.real.Close() })
	_, err := p.sub.Receive(t.Context())
	require.NoError(t, err)
	require.NoError(t, p.real.FlushAll(t.Context()).Err()) // so that its uptime decides nothing
	p.copyIdentity()
	return p
}

func (p *pair) copyIdentity() {
	info := p.real.InfoMap(p.t.Context())
	require.NoError(p.t, info.Err())
	p.model.Identity = &model.Identity{
		RunID: info.Item("Server", "run_id"), ReplID: info.Item("Replication", "master_replid"), FormerReplID: info.Item("Replication", "master_replid2"),
		Backlog: info.Item("Replication", "repl_backlog_active") == "1", Flushed: true,
	}
}

func pick[T any](p *pair, among ...T) T { return among[p.IntN(len(among))] }

// passTime takes steps that often land on an expiry.
func (p *pair) passTime() {
	p.now = p.now.Add(pick(p, 0, 0, 0, 500, 1000, 5000, 10_000, 10_000, 20_000, pick[time.Duration](p, 0, 0, 1e6)) * time.Microsecond)
	require.NoError(p.t, p.server.Clock.Stop(p.now))
	now, err := p.real.Time(p.t.Context()).Result()
	require.NoError(p.t, err)
	require.WithinDuration(p.t, p.now, now, time.Microsecond)
	p.model.Clock = now.UnixMicro()
}

func (p *pair) maybeDisturb() {
	ctx := p.t.Context()
	switch p.IntN(100) {
	case 0:
		require.NoError(p.t, p.real.FlushAll(ctx).Err())
		clear(p.model.Keys)
	case 1: // a promotion, though no master ever answers at this address
		require.NoError(p.t, p.real.Do(ctx, "replicaof", "127.0.0.1", "0").Err())
		require.NoError(p.t, p.real.Do(ctx, "replicaof", "no", "one").Err())
		p.copyIdentity()
	case 2:
		require.NoError(p.t, p.real.HSet(ctx, "lock:hash", "x", "y").Err())
		p.model.Keys["lock:hash"] = &model.Entry{Fields: map[string]string{"x": "y"}}
	}
}

var stem = script.Stem("lock:", "a")

func (p *pair) randomValue() string { return strings.Repeat(pick(p, "1", "2", "3"), 32) + ":owner" }

func (p *pair) randomBatch() script.Batch {
	clock := p.model.Clock
	b := script.Batch{Sent: pick(p, 0, clock, clock, clock, clock-50_000), Wall: clock + pick[int64](p, 0, 0, 0, -30_000), DoubtsWall: p.IntN(10) == 0}
	if p.IntN(10) > 0 {
		b.Master, b.Seen = script.Confirmation{Run: p.model.RunID, ReplID: p.model.ReplID}, pick(p, nil, p.seen)
	}
	roster := &script.Roster{Hash: "roster", IDs: []string{"other"}}
	if meta := p.model.Keys[p.space.Meta()]; meta != nil {
		roster.IDs = append(roster.IDs, meta.Fields["id"])
	}
	for range 1 + p.IntN(3) {
		op := pick(p, script.Acquire, script.Acquire+script.Op(p.IntN(int(script.Admit))), script.Acquire+script.Op(p.IntN(int(script.Admit))))
		ttl, ticket := pick[time.Duration](p, 10, 20, 100)*time.Millisecond, p.randomTicket()
		if op != script.BackOff && p.IntN(2) == 0 {
			ticket = 0
		}
		permits := 0
		if op == script.Count || (op == script.Acquire || op == script.Renew || op == script.Release) && p.IntN(4) == 0 {
			permits = 1 + p.IntN(2)
		}
		for range 1 + p.IntN(3) { // a run
			r := &script.Request{
				Op: op, TTL: ttl, Ticket: ticket, Waiter: p.randomTicket(), Front: p.IntN(2) == 0, Roster: roster,
				Key: pick(p, "lock:a", "lock:a", "lock:b\n{}%", "lock:c"), Value: p.randomValue(), Mark: uint16(p.IntN(2)),
				Proposal: pick(p, 1, clock, clock+1e9), Deadline: clock + pick[int64](p, -1, 5_000, 1e6),
				Sender: &script.Sender{Value: p.randomValue(), Revocation: ttl},
				Token:  pick(p, clock, clock-1e6), Hops: p.IntN(2), Permits: permits, All: p.IntN(2) == 0, Reclaim: uint32(p.IntN(2)), ArriveBy: clock + pick[int64](p, -1, 1e6),
			}
			if op == script.Count || op == script.Survey || op == script.WasCalled {
				r.Key = stem
			} else if op == script.Peek {
				r.Value = stem
			} else if permits > 0 {
				r.Key = stem + fmt.Sprint(p.IntN(permits))
			} else if op == script.Revoke {
				r.Value = script.Digest(r.Value)
			} else if op == script.Acquire && p.IntN(10) == 0 && p.model.Keys["lock:hash"] != nil {
				r.Key = "lock:hash"
			}
			b.Requests = append(b.Requests, r)
		}
	}
	return b
}

func (p *pair) randomTicket() script.Ticket { return script.FirstTicket + script.Ticket(p.IntN(3)) }

// play runs the batch on both, compares all that came of it, and returns the reply.
func (p *pair) play(b script.Batch, step string) string {
	t, ctx := p.t, p.t.Context()
	client := script.Client{Keyspace: p.space, Locker: pick(p, "x", "y"), RejoinDelay: 50 * time.Millisecond, Quarantine: 52 * time.Millisecond, NodeTimeout: time.Second, ListSize: 3}
	var call script.Call
	client.Encode(&call, b)
	step = fmt.Sprintf("%s: %q %q", step, call.Keys, call.Args)

	want, err := redis.NewScript(call.Script.Source).Run(ctx, p.real, call.Keys, call.Args).Text()
	require.NoError(t, err, step)
	got, err := p.lua.Eval(&p.model, &call)
	require.NoError(t, err, step)
	require.Equal(t, want, got, step)

	require.Equal(t, p.realWakeUps(), p.model.Published, step)
	p.wakeUps, p.model.Published = p.wakeUps+len(p.model.Published), nil
	for key := range p.model.Keys {
		p.model.Lookup(key) // drops it if it has expired
	}
	require.Equal(t, p.realKeys(), p.model.Keys, step)
	return got
}

func (p *pair) realWakeUps() (messages []model.Message) {
	require.NoError(p.t, p.real.Publish(p.t.Context(), "end", "").Err())
	for {
		m, err := p.sub.ReceiveMessage(p.t.Context())
		require.NoError(p.t, err)
		if m.Channel == "end" {
			return messages
		}
		messages = append(messages, model.Message{Channel: m.Channel, Payload: m.Payload})
	}
}

func (p *pair) realKeys() model.Keys {
	ctx, keys := p.t.Context(), model.Keys{}
	names, err := p.real.Keys(ctx, "*").Result()
	require.NoError(p.t, err)
	pipe := p.real.Pipeline()
	for _, name := range names {
		text, fields, members, left := pipe.Get(ctx, name), pipe.HGetAll(ctx, name), pipe.ZRange(ctx, name, 0, -1), pipe.Do(ctx, "pttl", name)
		defer func() {
			keys[name] = &model.Entry{Text: text.Val(), Fields: fields.Val(), Members: members.Val()}
			if ms, _ := left.Int64(); ms >= 0 {
				keys[name].Expires = p.model.Clock/1000 + ms
			}
		}()
	}
	_, _ = pipe.Exec(ctx) // two of the three reads of each key are of the wrong type
	return keys
}
