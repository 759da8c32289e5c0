package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"

	"github.com/quorumlock/quorumlock/redlock"
)

func Example() {
	// In production, list five independent servers, and leave quarantine on: miniredis has no INFO for it.
	node, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	locker, err := redlock.Open([]string{node.Addr()}, redlock.WithoutQuarantine())
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	err = locker.Do(context.Background(), "stock:42", func(ctx context.Context, lease *redlock.Lease) error {
		_, err := locker.TryAcquire(ctx, lease.Name())
		fmt.Println("a second caller is kept out:", errors.Is(err, redlock.ErrHeld))
		return nil
	})
	fmt.Println("error:", err)
	// Output:
	// a second caller is kept out: true
	// error: <nil>
}
