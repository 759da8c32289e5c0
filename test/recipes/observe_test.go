package recipes

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/quorumlock/quorumlock/redlock"
)

func TestALossIsMeasuredAndLogged(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	fleet, lockers := hosts(t)
	reader := sdkmetric.NewManualReader()
	var log strings.Builder
	locker, err := openObserved(fleet.Addrs, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), noop.NewTracerProvider(),
		slog.New(slog.NewTextHandler(&log, nil)))
	require.NoError(t, err)
	lease, err := locker.Acquire(ctx, "job")
	require.NoError(t, err)
	require.NoError(t, lockers[0].ForceRelease(ctx, "job"))
	require.ErrorIs(t, lease.Extend(ctx), redlock.ErrLost)
	require.NoError(t, locker.Close())

	assert.Contains(t, log.String(), `msg="lock lost" name=job`)
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(ctx, &collected))
	require.Len(t, collected.ScopeMetrics, 1)
	assert.True(t, slices.ContainsFunc(collected.ScopeMetrics[0].Metrics, func(m metricdata.Metrics) bool {
		return m.Name == "redlock.lease.duration"
	}))
}
