package recipes

import (
	"log/slog"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlockotel"
)

func openObserved(addrs []string, meters metric.MeterProvider, tracers trace.TracerProvider, log *slog.Logger) (*redlock.Locker, error) {
	record, err := redlockotel.NewObserver(meters, tracers)
	if err != nil {
		return nil, err
	}
	return redlock.Open(addrs, redlock.WithObserver(func(e redlock.Event) {
		record(e)
		if e.Kind == redlock.EventLost || e.Kind == redlock.EventRenewalFailed {
			log.WarnContext(e.Context, "lock "+string(e.Kind), "name", e.Name, "err", e.Err)
		}
	}))
}
