package redlockotel_test

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/alicebob/miniredis/v2"
	"go.opentelemetry.io/otel"

	"github.com/quorumlock/quorumlock/redlock"
	"github.com/quorumlock/quorumlock/redlock/redlockotel"
)

// An observer is a plain function, so one can feed both OpenTelemetry and log/slog.
func Example() {
	record, err := redlockotel.NewObserver(otel.GetMeterProvider(), otel.GetTracerProvider())
	if err != nil {
		log.Fatal(err)
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	observe := func(e redlock.Event) {
		record(e)
		switch e.Kind {
		case redlock.EventAcquired, redlock.EventReleased:
			logger.InfoContext(e.Context, "lock "+string(e.Kind), "name", e.Name)
		case redlock.EventRenewalFailed, redlock.EventLost:
			logger.WarnContext(e.Context, "lock "+string(e.Kind), "name", e.Name, "token", e.Token, "err", e.Err)
		case redlock.EventRefused, redlock.EventRenewed:
			logger.DebugContext(e.Context, "lock "+string(e.Kind), "name", e.Name, "took", e.Elapsed)
		}
	}

	// Only miniredis, which has no INFO, needs WithoutQuarantine.
	node, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	locker, err := redlock.Open([]string{node.Addr()}, redlock.WithObserver(observe), redlock.WithoutQuarantine())
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	defer locker.Close()

	err = locker.Do(context.Background(), "report", func(context.Context, *redlock.Lease) error { return nil })
	if err != nil {
		logger.Error("report failed", "err", err)
	}
	// Output:
	// level=INFO msg="lock acquired" name=report
	// level=INFO msg="lock released" name=report
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}
