package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTwoCommandsGiveTheFirstFailingLevel(t *testing.T) {
	t.Parallel()
	needRedis(t)
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("install python3 to play its starter")
	}
	started := newDemo(t, "learn", "--start", "python", filepath.Join(t.TempDir(), "mine")).output()
	command := regexp.MustCompile(`learn --exec '(.*)'\n`).FindStringSubmatch(started)
	require.NotNil(t, command, started)

	d := newDemo(t, "learn", "--exec", command[1])
	assert.Equal(t, exitUnexpected, d.exitCode())
	assert.Regexp(t, `(?s)^Level 1, exclude: .*\(1 node\) \.\.\. FAILED\n.*orders = "locked", never expires.*B +takes the lock`, d.stdout.String())
	assert.Regexp(t, `(?s)What happened.*Hint.*SET key value NX.*Q24`, d.stdout.String())
	assert.NotContains(t, d.stdout.String(), "Level 2")
	assertFits(t, d.stdout.String())

	// The JSON is the same for any level that fails, so this needs no second run of the starter.
	d = newDemo(t, "learn", "--exec", "true", "--json", "--lang", "zh")
	assert.Equal(t, exitUnexpected, d.exitCode())
	var levels []struct {
		Level, Hint string
		Passed      *bool
	}
	require.NoError(t, json.Unmarshal(d.stdout.Bytes(), &levels))
	require.Len(t, levels, 1)
	assert.Equal(t, "exclude", levels[0].Level)
	assert.Equal(t, new(bool), levels[0].Passed)
	assert.Contains(t, levels[0].Hint, "解释器")
}

func TestLearnNamesAMissingInterpreterOnce(t *testing.T) {
	t.Parallel()
	needRedis(t)
	d := newDemo(t, "learn", "--exec", "no-such-language lock.txt", "--all")
	assert.Equal(t, exitUnexpected, d.exitCode())
	assert.Regexp(t, `(?s)no-such-language: .*not found.*install the language's`, d.stdout.String())
	assert.NotContains(t, d.stdout.String(), "Level 2")
}

func TestLearnRefusesBadUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"begin with --start":      {},
		"and a folder":            {"--start", "go"},
		`unknown --start "cobol"`: {"--start", "cobol", "mine"},
		`unknown --lang "fr"`:     {"--exec", "true", "--lang", "fr"},
		`unknown --level "13"`:    {"--exec", "true", "--level", "13"},
		"none of the others":      {"--exec", "true", "--start", "go", "mine"},
	} {
		assertBadUsage(t, want, append([]string{"learn"}, args...)...)
	}
}
