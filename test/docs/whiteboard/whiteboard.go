// Package whiteboard is the study guide's answer to "write a Redis lock with a watchdog".
package whiteboard

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	renew   = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0`
	release = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`
)

// Lock makes one attempt, and returns redis.Nil if the key is taken. The work must stop when held ends.
func Lock(ctx context.Context, rdb *redis.Client, key string, ttl time.Duration) (held context.Context, unlock func(), err error) {
	value := rand.Text()
	validity := ttl * 9 / 10 // the rest allows for clock drift and a late timer
	until := time.Now().Add(validity)
	if err := rdb.Do(ctx, "SET", key, value, "NX", "PX", ttl.Milliseconds()).Err(); err != nil {
		return nil, nil, err
	}
	if time.Now().After(until) {
		return nil, nil, errors.New("the grant came too late")
	}
	held, stop := context.WithCancel(ctx)
	deadline := time.AfterFunc(time.Until(until), stop) // fires even if a renewal hangs
	go func() {
		for {
			select {
			case <-held.Done():
				return
			case <-time.After(ttl / 3):
			}
			until := time.Now().Add(validity)
			mine, err := rdb.Eval(held, renew, []string{key}, value, ttl.Milliseconds()).Bool()
			switch {
			case err != nil: // unknown, so try again while the lease lasts
			case mine:
				deadline.Reset(time.Until(until))
			default:
				stop()
			}
		}
	}()
	return held, func() {
		stop()
		rdb.Eval(context.WithoutCancel(ctx), release, []string{key}, value) // if this fails, the key expires
	}, nil
}
