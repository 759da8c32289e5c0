package integration

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/backends"
	"github.com/quorumlock/quorumlock/failover/servers/container"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

const (
	victimVariable = "QUORUMLOCK_TEST_VICTIM"
	ryukVariable   = "TESTCONTAINERS_RYUK_DISABLED"
)

// labelled lists the containers and networks of one back end.
func labelled(t require.TestingT, run string) (found []string) {
	for _, list := range [][]string{{"ps", "--all"}, {"network", "ls"}} {
		out, err := exec.Command("docker", append(list, "--quiet", "--filter", "label="+container.Label+"="+run)...).Output()
		require.NoError(t, err)
		found = append(found, strings.Fields(string(out))...)
	}
	return found
}

func TestAKilledProgramLeavesNoContainersAndRyukAlone(t *testing.T) {
	t.Parallel()
	b := openBackend(t, backends.Docker).(*container.Backend)
	if os.Getenv(victimVariable) != "" {
		playVictim(t, b)
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), victimVariable+"=1", ryukVariable+"=false")
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	victim, err := proc.Start(cmd)
	require.NoError(t, err)
	defer victim.Kill()
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	run, ryukDisabled, _ := strings.Cut(strings.TrimSpace(line), " ")
	assert.Equal(t, "false", ryukDisabled, "the program's other containers keep their reaper")
	require.Len(t, labelled(t, run), 4, line)

	victim.Kill()

	eventually(t, func(c *assert.CollectT) { assert.Empty(c, labelled(c, run)) })
}

// playVictim makes a frozen container, a dead one, the idle one and a network, and waits to be killed.
func playVictim(t *testing.T, b *container.Backend) {
	f := testfleet.Start(t, 2, testfleet.WithBackend(b))
	f.Pause(0)
	f.Kill(1)
	fmt.Println(b.Run, os.Getenv(ryukVariable))
	_, _ = io.Copy(io.Discard, os.Stdin)
}
