package redlock

import (
	"context"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

var fencedScript = redis.NewScript(script.Fenced.Source)

// FencedGet reads a value that [FencedSet] stored, and records token, so that from now on
// earlier holders of the lock get [ErrFenced]. Recording it only at the write would be too
// late: a paused holder could still write between this holder's read and write.
//
// The key is a hash with the fields "token" and "value", on any Redis that keeps its data.
// A value that was never set gives [redis.Nil], and the token is recorded all the same.
func FencedGet(ctx context.Context, c redis.Scripter, key string, token int64) (string, error) {
	return fenced(ctx, c, key, token)
}

// FencedSet stores value, unless the key has seen a higher token: then it returns
// [ErrFenced] and changes nothing. Read with [FencedGet].
func FencedSet(ctx context.Context, c redis.Scripter, key string, token int64, value string) error {
	_, err := fenced(ctx, c, key, token, value)
	return err
}

func fenced(ctx context.Context, c redis.Scripter, key string, token int64, value ...any) (string, error) {
	if token <= 0 || token >= script.MaxToken {
		return "", fmt.Errorf("redlock: token %d is not between 1 and 2^53", token)
	}
	if transport.IsNil(c) {
		return "", fmt.Errorf("redlock: fenced value %q: the client is nil", key)
	}
	reply, err := fencedScript.Run(ctx, c, []string{key}, append([]any{token}, value...)...).StringSlice()
	switch {
	case err != nil && strings.Contains(err.Error(), "WRONGTYPE"):
		return "", fmt.Errorf("redlock: %q is no fenced value, which is a hash; use a new key, or delete this one and store its value with FencedSet (%w)", key, err)
	case err != nil:
		return "", fmt.Errorf("redlock: fenced value %q: %w", key, err)
	case len(reply) != 2:
		return "", fmt.Errorf("redlock: fenced value %q: %w", key, script.ErrBadReply)
	case reply[0] == "fenced":
		return "", fmt.Errorf("%w: %q has seen %s, and this holder has %d", ErrFenced, key, reply[1], token)
	case reply[0] == "missing":
		return "", redis.Nil
	}
	return reply[1], nil
}
