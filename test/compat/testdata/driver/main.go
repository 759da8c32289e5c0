// Driver is a user's program, written against the first release. It opens a locker on the
// addresses in its arguments, and answers each JSON request on stdin with a reply on stdout.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock"
)

type request struct {
	Op, Name, Text string
	// Option is a key of moreOptions.
	Option string
	Token  int64
	TTL    time.Duration
}

type reply struct {
	Token int64
	Text  string
	Ran   bool
	// Err is the name of the sentinel that the error matches, or else the error's text.
	Err string
}

var sentinels = map[string]error{
	"ErrHeld": redlock.ErrHeld, "ErrLost": redlock.ErrLost, "ErrBadHandle": redlock.ErrBadHandle, "ErrFenced": redlock.ErrFenced,
}

var moreOptions = map[string]redlock.LockOption{}

type driver struct {
	locker *redlock.Locker
	// store has the fenced values.
	store *redis.Client
	lease *redlock.Lease
}

func main() {
	locker, err := redlock.Open(os.Args[1:], redlock.WithNodeTimeout(10*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()
	d := driver{locker: locker, store: redis.NewClient(&redis.Options{Addr: os.Args[1]})}
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var q request
		if requests.Decode(&q) != nil {
			return
		}
		r, err := d.serve(context.Background(), q)
		if err != nil {
			r.Err = err.Error()
		}
		for name, sentinel := range sentinels {
			if errors.Is(err, sentinel) {
				r.Err = name
			}
		}
		if err := replies.Encode(r); err != nil {
			log.Fatal(err)
		}
	}
}

func (d *driver) serve(ctx context.Context, q request) (r reply, err error) {
	opts := []redlock.LockOption{redlock.WithTTL(q.TTL), redlock.WithOwner(q.Text)}
	if q.Option != "" {
		opts = append(opts, moreOptions[q.Option])
	}
	switch q.Op {
	case "acquire":
		return d.keep(d.locker.Acquire(ctx, q.Name, opts...))
	case "try":
		return d.keep(d.locker.TryAcquire(ctx, q.Name, opts...))
	case "resume":
		return d.keep(d.locker.Resume(ctx, q.Text))
	case "extend":
		err = d.lease.Extend(ctx)
	case "release":
		err = d.lease.Release(ctx)
	case "hand over":
		r.Text, err = d.lease.HandOver()
	case "force":
		err = d.locker.ForceRelease(ctx, q.Name)
	case "owner":
		var status redlock.Status
		status, err = d.locker.Inspect(ctx, q.Name)
		r.Text = status.Owner
	case "once":
		r.Ran, err = d.locker.Once(ctx, q.Name, time.Hour, func(context.Context, *redlock.Lease) error { return nil }, opts...)
	case "get":
		r.Text, err = redlock.FencedGet(ctx, d.store, q.Name, q.Token)
	case "set":
		err = redlock.FencedSet(ctx, d.store, q.Name, q.Token, q.Text)
	default:
		err = fmt.Errorf("unknown op %q", q.Op)
	}
	return r, err
}

func (d *driver) keep(lease *redlock.Lease, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	d.lease = lease
	return reply{Token: lease.Token()}, nil
}
