package sale

import (
	"cmp"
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

// A refusal is any answer to an order but "ok", as it travels over HTTP.
type refusal struct {
	status int
	body   string
}

func (r refusal) Error() string { return r.body }

// These have bodies as long as that of an order that is placed, or ab would count failures.
var (
	errSoldOut = refusal{http.StatusConflict, "sold out"}
	errBusy    = refusal{http.StatusTooManyRequests, "too busy"}
)

// handleOrders answers 200 if buy returns nil, and 503 on an error that is no refusal.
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
		err := buy(r.Context())
		if err == nil {
			fmt.Fprintln(w, "order ok")
			return
		}
		refused, _ := errors.AsType[refusal](err)
		if refused == errBusy {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, err.Error(), cmp.Or(refused.status, http.StatusServiceUnavailable))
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
	if err != nil || reply.StatusCode == http.StatusOK {
		return err
	}
	return refusal{reply.StatusCode, strings.TrimSpace(string(body))}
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
