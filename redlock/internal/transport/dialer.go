package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// dialer connects to the servers behind one address.
type dialer struct {
	// urlTLS is what the URL says about TLS. It is nil for none.
	urlTLS *tls.Config
	ownTLS func() (*tls.Config, error)
	// host is the first one in the URL.
	host    string
	timeout time.Duration
}

func (s DialSettings) newDialer(urlTLS *tls.Config, firstAddr string, timeout time.Duration) dialer {
	const usualTimeout = 5 * time.Second       // go-redis's
	host, _, _ := net.SplitHostPort(firstAddr) // a Unix socket has none
	return dialer{urlTLS, s.TLS, host, max(cmp.Or(timeout, usualTimeout), 0)}
}

// settings adds the caller's TLS settings to those of the URL. The result is a copy.
func (d dialer) settings() (*tls.Config, error) {
	settings := &tls.Config{}
	if d.ownTLS != nil {
		own, err := d.ownTLS()
		if err != nil {
			return nil, &secretError{"the TLS settings", err}
		}
		settings = cmp.Or(own.Clone(), settings)
	}
	settings.InsecureSkipVerify = settings.InsecureSkipVerify || d.urlTLS.InsecureSkipVerify
	return settings, nil
}

func (d dialer) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return d.dialUntil(ctx, context.Background(), network, addr)
}

// dialUntil opens a connection that closes when lifetime ends.
//
// A member's certificate must be valid for its own name. Many members announce an IP address,
// which few certificates list, so for those the URL's host will also do.
func (d dialer) dialUntil(ctx, lifetime context.Context, network, addr string) (net.Conn, error) {
	if d.urlTLS == nil {
		return d.open(ctx, lifetime, network, addr)
	}
	settings, err := d.settings()
	if err != nil {
		return nil, err
	}
	if settings.ServerName != "" {
		return d.openTLS(ctx, lifetime, addr, settings)
	}
	settings.ServerName, _, _ = net.SplitHostPort(addr) // the dial reports a bad address
	socket, err := d.openTLS(ctx, lifetime, addr, settings)
	mismatch, wrongName := errors.AsType[x509.HostnameError](err)
	_, notIP := netip.ParseAddr(settings.ServerName)
	if wrongName && notIP == nil && mismatch.Certificate.VerifyHostname(d.host) == nil {
		settings = settings.Clone()
		settings.ServerName = d.host
		return d.openTLS(ctx, lifetime, addr, settings)
	}
	return socket, err
}

func (d dialer) openTLS(ctx, lifetime context.Context, addr string, settings *tls.Config) (net.Conn, error) {
	socket, err := d.open(ctx, lifetime, "tcp", addr)
	if err != nil {
		return nil, err
	}
	secured := tls.Client(socket, settings)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("TLS with %s: %w", addr, err)
	}
	return tlsSocket{secured}, nil
}

// tlsSocket does not report a goodbye that came too late for the server, which would fail the locker's Close.
type tlsSocket struct{ *tls.Conn }

func (s tlsSocket) Close() error {
	_ = s.Conn.Close() // the socket closes either way
	return nil
}

func (d dialer) open(ctx, lifetime context.Context, network, addr string) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: d.timeout}).DialContext(ctx, network, addr)
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return socket, err
	}
	return &mortalSocket{tcp, context.AfterFunc(lifetime, func() { _ = tcp.Close() })}, nil
}

// mortalSocket closes at the end of a context. It embeds the concrete type, through which
// go-redis finds out that an idle connection has closed.
type mortalSocket struct {
	*net.TCPConn
	forget func() bool
}

func (s *mortalSocket) Close() error {
	s.forget()
	return s.TCPConn.Close()
}
