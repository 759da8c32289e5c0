package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/quorumlock/quorumlock/redlock"
)

// credentials are the flags by which this process and the nodes know each other. Their files are
// read again for each new connection, so that a secret can change under a long wait or a long job.
type credentials struct {
	passwordFile      secretFile
	caFile            secretFile
	certFile, keyFile secretFile
	serverName        string
	insecure          bool
}

func (c *credentials) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.passwordFile.path, "password-file", "", "`file` with the password for nodes whose URL has none")
	flags.StringVar(&c.caFile.path, "ca-file", "", "PEM `file` of the CAs to trust for rediss://")
	flags.StringVar(&c.certFile.path, "cert-file", "", "PEM `file` with a client certificate")
	flags.StringVar(&c.keyFile.path, "key-file", "", "PEM `file` with that certificate's key")
	flags.StringVar(&c.serverName, "sni", "", "`name` to ask for, and to expect, in every node's certificate")
	flags.BoolVar(&c.insecure, "insecure", false, "do not check the nodes' certificates")
}

var tlsScheme = regexp.MustCompile(`(?i)^(rediss|valkeys)(\+\w+)?://`)

// options reads every file once, so that a mistake shows before any wait.
func (c *credentials) options(addrs []string) ([]redlock.Option, error) {
	var opts []redlock.Option
	if c.passwordFile.given() {
		if _, err := c.password(); err != nil {
			return nil, err
		}
		opts = append(opts, redlock.WithPassword(c.password))
	}
	if !c.setsTLS() {
		return opts, nil
	}
	// Somebody who gives these expects encryption, and would get none.
	if !slices.ContainsFunc(addrs, tlsScheme.MatchString) {
		return nil, errors.New("a TLS setting (--ca-file, --cert-file, --key-file, --sni or --insecure) is given, but no node is a rediss:// URL")
	}
	if _, err := c.tlsConfig(); err != nil {
		return nil, err
	}
	return append(opts, redlock.WithTLSConfigFunc(c.tlsConfig)), nil
}

func (c *credentials) password() (string, error) {
	data, err := c.passwordFile.read()
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // the path may be the password itself, given by mistake
	}
	if err != nil {
		return "", fmt.Errorf("--password-file: %w", err)
	}
	password := strings.TrimSuffix(string(data), "\n")
	password = strings.TrimSuffix(password, "\r")
	if password == "" {
		return "", errors.New("--password-file: the file is empty")
	}
	return password, nil
}

func (c *credentials) setsTLS() bool {
	return c.caFile.given() || c.hasCertificate() || c.serverName != "" || c.insecure
}

func (c *credentials) hasCertificate() bool { return c.certFile.given() || c.keyFile.given() }

func (c *credentials) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.serverName, InsecureSkipVerify: c.insecure}
	if c.caFile.given() {
		pem, err := c.caFile.read()
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", c.caFile.path)
		}
	}
	if c.hasCertificate() {
		certificate, err := c.certificate()
		if err != nil {
			return nil, fmt.Errorf("--cert-file %q with --key-file %q: %w", c.certFile.path, c.keyFile.path, err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (c *credentials) certificate() (tls.Certificate, error) {
	certPEM, err := c.certFile.read()
	if err != nil {
		return tls.Certificate{}, err
	}
	keyPEM, err := c.keyFile.read()
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}

// A secretFile is read anew each time. A pipe, as from a shell's <(...), has its contents only once, so those are kept.
type secretFile struct {
	path string

	mu       sync.Mutex
	fromPipe []byte
}

func (f *secretFile) given() bool { return f.path != "" }

func (f *secretFile) read() ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fromPipe != nil {
		return f.fromPipe, nil
	}
	info, err := os.Stat(f.path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(f.path)
	if err == nil && !info.Mode().IsRegular() {
		f.fromPipe = data
	}
	return data, err
}
