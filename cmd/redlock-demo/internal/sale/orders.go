package sale

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale/sqlfence"
	"github.com/quorumlock/quorumlock/redlock"
)

// Each guard is one attempt at an order. It returns nil if the order is placed,
// errSoldOut, errBusy, or errRetry to be called again.

const (
	lockName = "goods:1"
	stockKey = "stock:1"
)

var (
	errSoldOut = errors.New("sold out")
	errBusy    = errors.New("too busy")
)

// unguarded is the order that the other guards protect: read, check, write.
func (w *worker) unguarded(ctx context.Context, order int64) error {
	return w.readThenWrite(ctx, order, nil, func(tx *sql.Tx, _ shelf) error { return w.write(ctx, tx, order, nil) })
}

// shelf is the goods row as one order saw it.
type shelf struct{ stock, version int }

// write has no "AND stock > 0", which is a guard of its own.
func (w *worker) write(ctx context.Context, tx *sql.Tx, order int64, unit *int) error {
	if _, err := tx.ExecContext(ctx, "UPDATE "+w.store.Goods+" SET stock = stock - 1 WHERE id = ?", goodsID); err != nil {
		return err
	}
	return w.store.insertOrder(ctx, tx, order, unit)
}

// readThenWrite reads outside the transaction, so what it saw may be stale by the write.
func (w *worker) readThenWrite(ctx context.Context, order int64, lease *redlock.Lease, write func(*sql.Tx, shelf) error) error {
	var seen shelf
	err := w.store.db.QueryRowContext(ctx, "SELECT stock, version FROM "+w.store.Goods+" WHERE id = ?", goodsID).Scan(&seen.stock, &seen.version)
	if err != nil {
		return err
	}
	if err := w.check(ctx, order, seen.stock, lease); err != nil {
		return err
	}
	return w.store.transact(ctx, func(tx *sql.Tx) error { return write(tx, seen) })
}

// flock excludes the orders of one host. Each works in a folder of its own, as on its own disk.
func (w *worker) flock(ctx context.Context, order int64) error {
	file, err := os.Create("order.lock")
	if err != nil {
		return err
	}
	defer file.Close() // which unlocks it
	if err := lockFile(file); err != nil {
		return fmt.Errorf("flock %s: %w", file.Name(), err)
	}
	return w.unguarded(ctx, order)
}

func (w *worker) single(ctx context.Context, order int64) error {
	return w.underSingle(ctx, func() error { return w.unguarded(ctx, order) })
}

func (w *worker) redlock(ctx context.Context, order int64) error {
	return w.underRedlock(ctx, func(lease *redlock.Lease) error {
		return w.readThenWrite(ctx, order, lease, func(tx *sql.Tx, _ shelf) error { return w.write(ctx, tx, order, nil) })
	})
}

// redlockFenced lets the database refuse a holder whose lease has passed on.
func (w *worker) redlockFenced(ctx context.Context, order int64) error {
	return w.underRedlock(ctx, func(lease *redlock.Lease) error { return w.fenced(ctx, order, lease) })
}

func (w *worker) fenced(ctx context.Context, order int64, lease *redlock.Lease) (err error) {
	defer func() {
		if errors.Is(err, sqlfence.ErrFenced) {
			err = errRetry
		}
	}()
	row := sqlfence.Row{Table: w.store.Goods, ID: goodsID}
	stock, err := row.Read(ctx, w.store.db, lease.Token())
	if err != nil {
		return err
	}
	if err := w.check(ctx, order, stock, lease); err != nil {
		return err
	}
	return w.store.transact(ctx, func(tx *sql.Tx) error {
		if err := row.Write(ctx, tx, lease.Token(), stock-1); err != nil {
			return err
		}
		return w.store.insertOrder(ctx, tx, order, nil)
	})
}

// tryOnce lets nobody wait: a buyer who finds the lock held is sent away.
func (w *worker) tryOnce(ctx context.Context, order int64) error {
	lease, err := w.locker.TryAcquire(ctx, lockName, redlock.WithTTL(w.Fault.ttl()))
	if errors.Is(err, redlock.ErrHeld) {
		return errBusy
	} else if err != nil {
		return fmt.Errorf("%w: %w", errRetry, err)
	}
	defer func() { _ = lease.Release(ctx) }() // at worst it expires
	return w.fenced(ctx, order, lease)
}

// forUpdate holds the row's lock from the read to the commit.
func (w *worker) forUpdate(ctx context.Context, order int64) error {
	return w.store.transact(ctx, func(tx *sql.Tx) error {
		var stock int
		err := tx.QueryRowContext(ctx, "SELECT stock FROM "+w.store.Goods+" WHERE id = ? FOR UPDATE", goodsID).Scan(&stock)
		if err != nil {
			return err
		}
		if err := w.check(ctx, order, stock, nil); err != nil {
			return err
		}
		return w.write(ctx, tx, order, nil)
	})
}

// singleForUpdate keeps the crowd waiting in Redis, and the row lock stops
// whoever gets past it wrongly.
func (w *worker) singleForUpdate(ctx context.Context, order int64) error {
	return w.underSingle(ctx, func() error { return w.forUpdate(ctx, order) })
}

// whereStock takes no lock: the UPDATE checks the stock again as it writes.
func (w *worker) whereStock(ctx context.Context, order int64) error {
	return w.readThenWrite(ctx, order, nil, func(tx *sql.Tx, _ shelf) error {
		statement := "UPDATE " + w.store.Goods + " SET stock = stock - 1 WHERE id = ? AND stock > 0"
		if err := update(ctx, tx, errSoldOut, statement, goodsID); err != nil {
			return err
		}
		return w.store.insertOrder(ctx, tx, order, nil)
	})
}

// optimistic writes only if the row is still the version that it read.
func (w *worker) optimistic(ctx context.Context, order int64) error {
	return w.readThenWrite(ctx, order, nil, func(tx *sql.Tx, seen shelf) error {
		statement := "UPDATE " + w.store.Goods + " SET stock = stock - 1, version = version + 1 WHERE id = ? AND version = ?"
		if err := update(ctx, tx, errRetry, statement, goodsID, seen.version); err != nil {
			return err
		}
		return w.store.insertOrder(ctx, tx, order, nil)
	})
}

// uniqueIndex numbers the items: an order that read a stock of 7 claims item 7,
// and the index admits one order for each. (An index on the buyer would stop
// repeat orders, but not an oversell.)
func (w *worker) uniqueIndex(ctx context.Context, order int64) error {
	return w.readThenWrite(ctx, order, nil, func(tx *sql.Tx, seen shelf) error { return w.write(ctx, tx, order, &seen.stock) })
}

// takeItem returns the stock that it found, and takes one item if there is any.
var takeItem = redis.NewScript(`
local stock = tonumber(redis.call('GET', KEYS[1]))
if stock > 0 then redis.call('DECR', KEYS[1]) end
return stock`)

// lua lets Redis decide who buys, and the database only records it.
func (w *worker) lua(ctx context.Context, order int64) error {
	stock, err := takeItem.Run(ctx, w.nodes[0], []string{stockKey}).Int()
	if err != nil {
		return fmt.Errorf("%w: %w", errRetry, err)
	}
	if err := w.check(ctx, order, stock, nil); err != nil {
		return err
	}
	return w.store.transact(ctx, func(tx *sql.Tx) error { return w.write(ctx, tx, order, nil) })
}
