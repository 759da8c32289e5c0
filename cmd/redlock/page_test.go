//go:build unix

package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// listings returns the code in one language on the page about redlock serve.
func listings(t *testing.T, language string) (code []string) {
	page, err := os.ReadFile("../../docs/other-languages.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		code = append(code, match[1])
	}
	require.NotEmpty(t, code)
	return code
}

func TestThePagesListingsRun(t *testing.T) {
	u := newUser(t, 1)
	s := u.serve()
	for language, argv := range map[string][]string{"php": {"php", "-n"}, "python": {python, "-B"}} {
		t.Run(language, func(t *testing.T) {
			need(t, "php-cli python3", argv[0], "--version")
			for _, code := range listings(t, language) {
				cmd := u.command(argv[0], argv[1])
				cmd.Stdin = strings.NewReader(strings.ReplaceAll(code, "/run/redlock/redlock.sock", s.socket))
				cmd.Dir = "../../clients/" + language
				assert.Regexp(t, `^\w+ with token [1-9]\d+\n$`, u.startCommand(cmd).finish().requireExit(t, 0).output())
			}
		})
	}
}

func TestSystemdAcceptsThePagesUnit(t *testing.T) {
	unit, err := os.ReadFile("../../clients/systemd/redlock.service")
	require.NoError(t, err)
	require.Equal(t, []string{string(unit)}, listings(t, "ini"))

	need(t, "systemd", "systemd-analyze", "--version")
	u := &user{t: t, dir: t.TempDir()}
	installed := strings.ReplaceAll(string(unit), "/usr/local/bin/redlock", binary)
	require.NoError(t, os.WriteFile(u.path("redlock.service"), []byte(installed), 0o644))
	p := u.startCommand(u.command("systemd-analyze", "verify", u.path("redlock.service"))).finish().requireExit(t, 0)
	assert.NotContains(t, p.output(), "redlock.service", "a bad setting is only a warning")
}
