// Package register is the resource that a lock under test protects: a number for each
// lock name, on a Redis server of its own. It is fenced for every token but 0.
package register

import (
	"context"
	"errors"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock"
)

// Register is one connection to the numbers. A stale token gives redlock.ErrFenced.
type Register struct{ Client *redis.Client }

// Read returns the number, which starts at 0.
func (r Register) Read(ctx context.Context, name string, token int64) (int64, error) {
	if token == 0 {
		value, _, err := r.Peek(ctx, name)
		return value, err
	}
	text, err := redlock.FencedGet(ctx, r.Client, name, token)
	if errors.Is(err, redis.Nil) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}

// Write replaces the number.
func (r Register) Write(ctx context.Context, name string, token, value int64) error {
	if token == 0 {
		return r.Client.HSet(ctx, name, "value", value).Err() // the field in which FencedSet keeps it
	}
	return redlock.FencedSet(ctx, r.Client, name, token, strconv.FormatInt(value, 10))
}

// Peek returns the number and the highest token on record, and records none.
func (r Register) Peek(ctx context.Context, name string) (value, token int64, err error) {
	var stored struct {
		Value int64 `redis:"value"`
		Token int64 `redis:"token"`
	}
	err = r.Client.HGetAll(ctx, name).Scan(&stored)
	return stored.Value, stored.Token, err
}
