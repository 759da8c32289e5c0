package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTourWritesItsPageAndPictures(t *testing.T) {
	t.Parallel()
	needRedis(t)
	d := newDemo(t, "tour", "--pictures", ".")
	d.Dir = t.TempDir()
	assert.Equal(t, "Open tour.html in a browser.\n", d.output())

	for file, want := range map[string]string{"tour.html": "plain Redlock", "restart.svg": "quarantine", "restart.zh-CN.svg": "隔离"} {
		written, err := os.ReadFile(filepath.Join(d.Dir, file))
		require.NoError(t, err)
		assert.Contains(t, string(written), want, file)
	}
}

func TestTourRefusesABadTargetBeforeItPlays(t *testing.T) {
	for flag, want := range map[string]string{
		"--html=":                "needs the name of a file",
		"--html=.":               "is a folder",
		"--html=missing/a.html":  `there is no folder "missing"`,
		"--pictures=missing":     `there is no folder "missing"`,
		"--backend=no-such-kind": "unknown --backend",
	} {
		assert.NotContains(t, assertBadUsage(t, want, "tour", flag), "starting servers")
	}
}
