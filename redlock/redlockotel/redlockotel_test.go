package redlockotel_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlockotel"
	"github.com/quorumlock/quorumlock/test/testfleet"
	"github.com/quorumlock/quorumlock/test/testfleet/testlock"
)

type telemetry struct {
	observe func(redlock.Event)
	reader  *sdkmetric.ManualReader
	spans   *tracetest.SpanRecorder
	tracers *sdktrace.TracerProvider
}

func newTelemetry(t *testing.T) *telemetry {
	m := &telemetry{reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	m.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(m.spans))
	var err error
	m.observe, err = redlockotel.NewObserver(sdkmetric.NewMeterProvider(sdkmetric.WithReader(m.reader)), m.tracers)
	require.NoError(t, err)
	return m
}

// series maps "name{labels}" to a sum's value or a histogram's count.
func (m *telemetry) series(t require.TestingT) map[string]int64 {
	var collected metricdata.ResourceMetrics
	require.NoError(t, m.reader.Collect(context.Background(), &collected))
	series := map[string]int64{}
	for _, metric := range collected.ScopeMetrics[0].Metrics {
		key := func(labels attribute.Set) string {
			return metric.Name + "{" + labels.Encoded(attribute.DefaultEncoder()) + "}"
		}
		switch data := metric.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				series[key(point.Attributes)] = point.Value
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				series[key(point.Attributes)] = int64(point.Count)
			}
		}
	}
	return series
}

func TestALockersLifeBecomesMetricsAndSpans(t *testing.T) {
	m, fleet := newTelemetry(t), testfleet.Start(t, 1)
	testlock.Init(t, fleet.Clients())
	locker, err := redlock.Open(fleet.Addrs, redlock.WithObserver(m.observe), redlock.WithNodeTimeout(time.Minute))
	require.NoError(t, err)
	defer locker.Close()
	ctx, request := m.tracers.Tracer("test").Start(t.Context(), "request")
	defer request.End()

	lease, err := locker.Acquire(ctx, "report", redlock.WithTTL(time.Hour))
	require.NoError(t, err)
	_, err = locker.TryAcquire(ctx, "report")
	require.ErrorIs(t, err, redlock.ErrHeld)
	require.NoError(t, lease.Extend(ctx))
	assert.EqualValues(t, 1, m.series(t)["redlock.lease.active{}"])
	require.NoError(t, locker.ForceRelease(ctx, "report"))
	require.ErrorIs(t, lease.Extend(ctx), redlock.ErrLost)

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Subset(t, m.series(t), map[string]int64{
			"redlock.attempt.duration{redlock.outcome=acquired}": 1,
			"redlock.attempt.duration{redlock.outcome=held}":     1,
			"redlock.wait.duration{}":                            1,
			"redlock.renewal.duration{redlock.outcome=renewed}":  1,
			"redlock.lease.duration{redlock.outcome=lost}":       1,
			"redlock.lease.active{}":                             0,

			"redlock.node.votes{redlock.node=" + fleet.Addrs[0] + ",redlock.outcome=granted}": 2,
		})
		status := map[string]codes.Code{}
		for _, span := range m.spans.Ended() {
			status[span.Name()] = span.Status().Code
			assert.Equal(t, request.SpanContext().SpanID(), span.Parent().SpanID())
			assert.Contains(t, span.Attributes(), attribute.String("redlock.name", "report"))
			assert.Contains(t, span.Attributes(), attribute.Int64("redlock.token", lease.Token()))
		}
		assert.Subset(t, status, map[string]codes.Code{"redlock.acquire": codes.Unset, "redlock.lease": codes.Error})
	}, time.Minute, 5*time.Millisecond)
}

func TestNamesAddNoSeries(t *testing.T) {
	m := newTelemetry(t)
	for i := range 1000 {
		for _, kind := range []redlock.EventKind{redlock.EventAcquired, redlock.EventReleased} {
			m.observe(redlock.Event{Kind: kind, Context: t.Context(), Name: strconv.Itoa(i), Token: int64(i)})
		}
	}
	assert.Equal(t, map[string]int64{
		"redlock.attempt.duration{redlock.outcome=acquired}": 1000,
		"redlock.wait.duration{}":                            1000,
		"redlock.lease.duration{redlock.outcome=released}":   1000,
		"redlock.lease.active{}":                             0,
	}, m.series(t))
}

func TestSpans(t *testing.T) {
	start := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		event  redlock.Event
		span   string
		from   time.Time
		status codes.Code
	}{
		"a grant covers the wait": {redlock.Event{Kind: redlock.EventAcquired, Waited: time.Minute}, "redlock.acquire", start.Add(-59 * time.Second), codes.Unset},
		"a release":               {redlock.Event{Kind: redlock.EventReleased}, "redlock.lease", start, codes.Unset},
		"no quorum":               {redlock.Event{Kind: redlock.EventRefused, Err: redlock.ErrNoQuorum}, "redlock.attempt", start, codes.Error},
		"a failed renewal":        {redlock.Event{Kind: redlock.EventRenewalFailed, Err: redlock.ErrNoQuorum}, "redlock.renew", start, codes.Error},
		"a busy lock makes none":  {event: redlock.Event{Kind: redlock.EventRefused, Err: redlock.ErrHeld}},
		"a renewal makes none":    {event: redlock.Event{Kind: redlock.EventRenewed}},
	} {
		t.Run(name, func(t *testing.T) {
			m, e := newTelemetry(t), c.event
			e.Context, e.Name, e.Start, e.Elapsed = t.Context(), "a\xffb", start, time.Second
			m.observe(e)
			if c.span == "" {
				assert.Empty(t, m.spans.Started())
				return
			}
			require.Len(t, m.spans.Ended(), 1)
			span := m.spans.Ended()[0]
			assert.Equal(t, c.span, span.Name())
			assert.Equal(t, c.from, span.StartTime())
			assert.Equal(t, start.Add(time.Second), span.EndTime())
			assert.Equal(t, c.status, span.Status().Code)
			assert.Contains(t, span.Attributes(), attribute.String("redlock.name", "a\uFFFDb"))
		})
	}
}

func TestANilProviderIsRefused(t *testing.T) {
	_, err := redlockotel.NewObserver(nil, sdktrace.NewTracerProvider())
	assert.ErrorContains(t, err, "provider is nil")
}
