package transport

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// scanLedger is scan for the keys that have an entry in a hash, and so may have been evicted.
// A user who is denied HSCAN finds none.
func (n *Node) scanLedger(ctx context.Context, hash, start string, page func([]string) error) error {
	pattern := globEscaper.Replace(script.EntryHead+n.Lock(start)) + "*"
	for cursor := uint64(0); ; {
		cmd, err := within(ctx, func() (*redis.ScanCmd, error) {
			cmd := n.client().HScan(ctx, hash, cursor, pattern, scanPage)
			return cmd, cmd.Err()
		})
		if redis.HasErrorPrefix(err, "NOPERM") {
			return nil
		} else if err != nil {
			return n.Explain(err).Err
		}
		var fieldsAndValues, keys []string
		fieldsAndValues, cursor = cmd.Val()
		for i := 0; i < len(fieldsAndValues); i += 2 {
			key, _ := n.RequestKey(strings.TrimPrefix(fieldsAndValues[i], script.EntryHead))
			keys = append(keys, key)
		}
		if err := page(keys); err != nil || cursor == 0 {
			return err
		}
	}
}
