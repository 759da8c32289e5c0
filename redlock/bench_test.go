package redlock_test

import (
	"context"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

func benchLocker(b *testing.B) *redlock.Locker {
	nodes := testfleet.Start(b, 5).Clients()
	testlock.Init(b, nodes)
	locker, err := redlock.New(nodes)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, locker.Close()) })
	require.NoError(b, cycle(locker, "warm-up"))
	b.ReportAllocs()
	b.ResetTimer()
	return locker
}

func cycle(locker *redlock.Locker, name string) error {
	lease, err := locker.Acquire(context.Background(), name)
	if err != nil {
		return err
	}
	return lease.Release(context.Background())
}

func BenchmarkCycle(b *testing.B) {
	locker := benchLocker(b)
	for b.Loop() {
		require.NoError(b, cycle(locker, "name"))
	}
}

func benchParallel(b *testing.B, goroutines int, name func(int64) string) {
	locker := benchLocker(b)
	var next atomic.Int64
	b.SetParallelism(max(1, goroutines/runtime.GOMAXPROCS(0)))
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := cycle(locker, name(next.Add(1))); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

func BenchmarkCycleDistinctNames(b *testing.B) {
	benchParallel(b, 256, func(i int64) string { return strconv.FormatInt(i, 10) })
}

func BenchmarkCycleHotName(b *testing.B) {
	benchParallel(b, 16, func(int64) string { return "hot" })
}

func BenchmarkDo(b *testing.B) {
	locker := benchLocker(b)
	for b.Loop() {
		require.NoError(b, locker.Do(b.Context(), "name", func(context.Context, *redlock.Lease) error { return nil }))
	}
}

func BenchmarkExtend(b *testing.B) {
	lease, err := benchLocker(b).Acquire(b.Context(), "name", redlock.WithTTL(time.Minute))
	require.NoError(b, err)
	for b.Loop() {
		require.NoError(b, lease.Extend(b.Context()))
	}
}
