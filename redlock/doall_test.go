package redlock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDoAllDoesNotRunAfterItsCallersLeaseHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, fleet := newFakeFleet(t)
		outer := mustAcquire(t, l, WithTTL(100*time.Millisecond), WithoutRenewal())
		synctest.Wait()
		fleet.slow(500 * time.Millisecond)
		err := l.DoAll(outer.Context(), []string{"name", "other"}, func(context.Context, map[string]*Lease) error {
			t.Error("fn ran without one of its names")
			return nil
		})
		require.ErrorIs(t, err, ErrLost)
	})
}
