package sale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	buyPath  = "/order/buy"
	buyQuery = "?goods_id=1"
	pingPath = "/ping"

	// ordersPerWorker is how many orders a worker is given at once.
	ordersPerWorker = 40
	maxReplyBytes   = 4096
)

// handleOrders answers 200 if buy returns nil, 409 on errSoldOut, 429 on errBusy and else 503.
func handleOrders(buy func(context.Context) error) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+pingPath, func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc(buyPath, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodPost {
			w.Header().Set("Allow", "GET, POST")
			http.Error(w, "use GET or POST", http.StatusMethodNotAllowed)
			return
		}
		if id := r.FormValue("goods_id"); id != strconv.Itoa(goodsID) {
			http.Error(w, fmt.Sprintf("no goods with goods_id %.20q; there is only %d", id, goodsID), http.StatusNotFound)
			return
		}
		// The usual bodies have one length, or ab would count failures.
		switch err := buy(r.Context()); {
		case err == nil:
			_, _ = io.WriteString(w, "order ok\n")
		case errors.Is(err, errSoldOut):
			http.Error(w, "sold out", http.StatusConflict)
		case errors.Is(err, errBusy):
			w.Header().Set("Retry-After", "1")
			http.Error(w, "too busy", http.StatusTooManyRequests)
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	return mux
}

// get turns a reply of handleOrders back into its error.
func get(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
	switch {
	case err != nil || reply.StatusCode == http.StatusOK:
		return err
	case reply.StatusCode == http.StatusConflict:
		return errSoldOut
	case reply.StatusCode == http.StatusTooManyRequests:
		return errBusy
	default:
		return errors.New(strings.TrimSpace(string(body)))
	}
}

// These use no proxy from the environment. Pings have their own connections, or they would queue behind the orders.
var (
	orderClient = &http.Client{Transport: &http.Transport{MaxConnsPerHost: ordersPerWorker, MaxIdleConnsPerHost: ordersPerWorker}}
	pingClient  = &http.Client{Transport: new(http.Transport)}
)

func startHTTP(listener net.Listener, handler http.Handler) *http.Server {
	srv := &http.Server{Handler: handler, ReadHeaderTimeout: orderTimeout + time.Minute}
	go func() { _ = srv.Serve(listener) }() // it ends when srv is closed
	return srv
}
