package main

import (
	"encoding/json"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/tour"
)

// Package tour plays the real lessons, so one that is made up will do here.
func TestTourWritesItsPageAndPictures(t *testing.T) {
	var played tour.Tour
	require.NoError(t, json.Unmarshal([]byte(`{"Lessons": [{"ID": "restart", "Title": {"EN": "quarantine", "ZH": "隔离"},
		"Scenes": [{"Pictured": true}], "Takes": [{"Frames": [{}]}, {"Frames": [{}]}]}]}`), &played))
	t.Chdir(t.TempDir())
	page := newTourCommand().Flag("html").DefValue
	root := &cobra.Command{RunE: func(cmd *cobra.Command, _ []string) error { return writeTour(cmd, played, page, ".") }}
	code, stdout, stderr := inProcess(t, root, "--")
	require.Equal(t, exitOK, code, stderr)
	assert.Equal(t, "Open tour.html in a browser.\n", stdout)
	for file, want := range map[string]string{"tour.html": "quarantine", "restart.svg": "quarantine", "restart.zh-CN.svg": "隔离"} {
		assert.Contains(t, readFile(t, file), want, file)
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
