package main

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStory(t *testing.T) {
	t.Parallel()
	needRedis(t)
	d := newDemo(t)
	story := d.output()
	assertFits(t, story)
	assert.NotContains(t, story, "\x1b", "a pipe gets no colour")
	assert.Empty(t, d.stderr.String(), "go-redis logs to stderr")

	single, quorum, found := strings.Cut(story, "== quorumlock:")
	require.True(t, found, story)
	assert.Regexp(t, `\n  A +=+#+.*\n  B +#+`, single)
	assert.Contains(t, single, "Verdict: two-holders, data corrupted")

	assert.NotContains(t, quorum, "#")
	assert.Regexp(t, `[345] of 5 votes: .*granted`, quorum)
	assert.Regexp(t, `[01] of 5 votes: .*held`, quorum)
	assert.Regexp(t, `valid for \d+ TTL - [\d.]+ voting - [\d.]+ drift = [\d.]+ ms`, quorum)
	assert.Contains(t, quorum, "Verdict: exclusive, data intact")
	assert.Regexp(t, `single +two-holders, data corrupted\n +quorumlock +exclusive, data intact`, quorum)
	assert.Contains(t, quorum, "Try next")
}

func TestStorySuggestsOnlyCommandsThatExist(t *testing.T) {
	for line := range strings.Lines(storyNext) {
		command, _, _ := strings.Cut(strings.TrimSpace(line), "  ")
		cmd, args, err := newRootCommand().Find(strings.Fields(command)[1:])
		require.NoError(t, err, command)
		require.NoError(t, cmd.ParseFlags(args), command)
		assert.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), command)
		if cmd.Name() == "run" {
			assert.Subset(t, scenarioNames(), cmd.Flags().Args(), command)
		}
	}
}

func TestTerminalGetsColourUnlessRefused(t *testing.T) {
	t.Parallel()
	needRedis(t)
	for env, coloured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		d := newDemo(t, "run", "process-pause", "--lock", "single") // which also has the program serve as a holder
		d.Env = append(d.Env, env)
		d.Stdout, d.Stderr = nil, nil
		terminal, err := pty.Start(d.Cmd)
		require.NoError(t, err)
		screen, _ := io.ReadAll(terminal) // Linux ends a terminal's output with EIO.
		require.NoError(t, terminal.Close())

		require.Equal(t, exitOK, d.exitCode(), string(screen))
		assert.Contains(t, string(screen), "two-holders")
		assert.Equal(t, coloured, strings.Contains(string(screen), "\x1b"), env)
	}
}
