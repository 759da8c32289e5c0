package sale

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale/sqlfence"
	"github.com/quorumlock/quorumlock/failover/lock"
)

const (
	lockName = "goods:1"
	stockKey = "stock:1"
)

// errRetry means that the order changed nothing and should start over.
var errRetry = errors.New("the order has to start over")

// An order is one attempt to buy an item. The methods in this file are the guards. Each
// returns nil if the order is placed, errSoldOut, or errRetry or sqlfence.ErrFenced to start over.
type order struct {
	*worker
	ctx   context.Context
	id    int64
	lease lock.Lease // nil if the guard takes no lock

	stock, version int  // the goods row as it was read
	unit           *int // the numbered item that it claims, if any
}

// unguarded is the order that the other guards protect: read, check, write.
func (o *order) unguarded() error { return o.readThenWrite(o.decrement) }

// decrement has no "AND stock > 0", which is a guard of its own.
func (o *order) decrement(tx *sql.Tx) error {
	return o.update(tx, sql.ErrNoRows, "stock = stock - 1 WHERE id = ?", goodsID)
}

// readThenWrite reads outside the transaction, so what it saw may be stale by the write.
func (o *order) readThenWrite(change func(*sql.Tx) error) error {
	if err := o.read(o.Store.db, ""); err != nil {
		return err
	}
	return o.write(change)
}

// flock excludes the orders of one host. Each works in a folder of its own, as on its own disk.
func (o *order) flock() error {
	file, err := os.Create("order.lock")
	if err != nil {
		return err
	}
	defer file.Close() // which unlocks it
	if err := lockFile(file); err != nil {
		return fmt.Errorf("flock %s: %w", file.Name(), err)
	}
	return o.unguarded()
}

// fenced lets the database refuse a holder whose lease has passed on.
func (o *order) fenced() (err error) {
	row := sqlfence.Row{Table: o.Store.Goods, ID: goodsID}
	if o.stock, err = row.Read(o.ctx, o.Store.db, o.lease.Token()); err != nil {
		return err
	}
	if err := o.check(); err != nil {
		return err
	}
	return o.write(func(tx *sql.Tx) error { return row.Write(o.ctx, tx, o.lease.Token(), o.stock-1) })
}

// forUpdate holds the row's lock from the read to the commit.
func (o *order) forUpdate() error {
	return o.write(func(tx *sql.Tx) error {
		if err := o.read(tx, "FOR UPDATE"); err != nil {
			return err
		}
		return o.decrement(tx)
	})
}

// whereStock takes no lock: the UPDATE checks the stock again as it writes.
func (o *order) whereStock() error {
	return o.readThenWrite(func(tx *sql.Tx) error {
		return o.update(tx, errSoldOut, "stock = stock - 1 WHERE id = ? AND stock > 0", goodsID)
	})
}

// optimistic writes only if the row is still the version that it read.
func (o *order) optimistic() error {
	return o.readThenWrite(func(tx *sql.Tx) error {
		return o.update(tx, errRetry, "stock = stock - 1, version = version + 1 WHERE id = ? AND version = ?", goodsID, o.version)
	})
}

// uniqueIndex numbers the items: an order that read a stock of 7 claims item 7,
// and the index admits one order for each. (An index on the buyer would stop
// repeat orders, but not an oversell.)
func (o *order) uniqueIndex() error {
	o.unit = &o.stock
	return o.unguarded()
}

// takeItem returns the stock that it found, and takes one item if there is any.
var takeItem = redis.NewScript(`
local stock = tonumber(redis.call('GET', KEYS[1]))
if stock > 0 then redis.call('DECR', KEYS[1]) end
return stock`)

// lua lets Redis decide who buys, and the database only records it.
func (o *order) lua() (err error) {
	if o.stock, err = takeItem.Run(o.ctx, o.master, []string{stockKey}).Int(); err != nil {
		return fmt.Errorf("%w: %w", errRetry, err)
	}
	if err := o.check(); err != nil {
		return err
	}
	return o.write(o.decrement)
}
