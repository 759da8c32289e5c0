package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
)

const fleetSize = 5

// startCluster starts no replicas, as the plain nodes have none. It keeps Redis's default
// node timeout, so that a busy machine does not pass for a failure.
func startCluster(ctx context.Context, backend servers.Backend) (*faults.Fleet, error) {
	return faults.StartCluster(ctx, backend, servers.Shape{Shards: 3}, servers.Config{Args: []string{"--cluster-node-timeout", "15000"}})
}

// distant returns addresses at which each round trip to f takes that much longer.
func distant(ctx context.Context, f *faults.Fleet, roundTrip time.Duration) ([]string, error) {
	if roundTrip == 0 {
		return f.Addrs(), nil
	}
	links, addrs, err := f.Route(f.Addrs())
	if err == nil {
		_, err = f.Inject(ctx, faults.Fault{Kind: faults.SlowReplies, Links: links, Delay: roundTrip})
	}
	return addrs, err
}

func redisVersion(ctx context.Context, f *faults.Fleet) (string, error) {
	info := f.Servers[0].Client().InfoMap(ctx, "server")
	return info.Item("Server", "redis_version"), info.Err()
}

// fullest returns the most memory and the most keys that any node has.
func fullest(ctx context.Context, f *faults.Fleet) (bytes, keys float64, err error) {
	for _, s := range f.Servers {
		info := s.Client().InfoMap(ctx, "memory")
		used, parseErr := strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
		n, sizeErr := s.Client().DBSize(ctx).Result()
		if err := errors.Join(info.Err(), parseErr, sizeErr); err != nil {
			return 0, 0, fmt.Errorf("reading the memory of %s: %w", s.Addr(), err)
		}
		bytes, keys = max(bytes, used), max(keys, float64(n))
	}
	return bytes, keys, nil
}

// leasesLeft returns the most keys of acquireAll's leases that any node has.
func leasesLeft(ctx context.Context, f *faults.Fleet) (most float64, err error) {
	for _, s := range f.Servers {
		keys, err := s.Client().Keys(ctx, "*"+leasePrefix+"*").Result()
		if err != nil {
			return 0, fmt.Errorf("listing the keys of %s: %w", s.Addr(), err)
		}
		most = max(most, float64(len(keys)))
	}
	return most, nil
}
