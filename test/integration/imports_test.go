package integration

import (
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/quorumlock/quorumlock"

func goList(t *testing.T, args ...string) []string {
	var complaints strings.Builder
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	require.NoError(t, err, complaints.String())
	require.NotEmpty(t, out)
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// compiled lists what building pkg compiles, apart from the standard library.
func compiled(t *testing.T, pkg string) []string {
	return goList(t, "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", pkg)
}

func TestLibraryCompilesOnlyGoRedis(t *testing.T) {
	foreign := slices.DeleteFunc(compiled(t, module+"/redlock"), func(pkg string) bool { return strings.HasPrefix(pkg, module+"/redlock") })
	assert.ElementsMatch(t, compiled(t, "github.com/redis/go-redis/v9"), foreign)
}

// `go get` of the library raises an application's modules to the versions that this graph has.
func TestRequiringThisModuleLeavesGRPCAlone(t *testing.T) {
	graph, err := exec.Command("go", "mod", "graph").Output()
	require.NoError(t, err)
	require.Contains(t, string(graph), "go-redis")
	for _, match := range regexp.MustCompile(`(?m)^.* google\.golang\.org/grpc@v1\.(\d+).*$`).FindAllStringSubmatch(string(graph), -1) {
		minor, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		assert.LessOrEqual(t, minor, 70, match[0])
	}
}

// Each stage of the harness may use those before it.
func TestDataGoesDownTheStagesOfTheHarness(t *testing.T) {
	stages := []string{"servers", "faults", "history", "lock", "locks", "check", "report"}
	for i, stage := range stages {
		for _, pkg := range compiled(t, module+"/failover/"+stage+"/...") {
			if rest, ours := strings.CutPrefix(pkg+"/", module+"/failover/"); ours {
				used, _, _ := strings.Cut(rest, "/")
				assert.Contains(t, stages[:i+1], used, "%s imports %s", stage, pkg)
			}
		}
	}
}

func TestCommandCarriesNoHarnessAndNoOtherLockSystem(t *testing.T) {
	packages := compiled(t, module+"/cmd/redlock")
	require.Contains(t, packages, module+"/redlock")
	for _, pkg := range packages {
		assert.NotRegexp(t, `/failover|/redlock-demo|testcontainers|redsync|etcd|zookeeper|mysql|sqlite`,
			strings.TrimPrefix(pkg, "github.com/redis/go-redis/v9/internal"))
	}
}

// testcontainers-go imports testing for itself, so this looks at our own packages.
func TestHarnessNeverImportsTesting(t *testing.T) {
	for _, line := range goList(t, "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/failover/...") {
		if pkg, imports, _ := strings.Cut(line, " "); strings.HasPrefix(pkg, module) && !regexp.MustCompile("/(failovertest|testfleet)").MatchString(pkg) {
			assert.False(t, slices.ContainsFunc(strings.Fields(imports), func(name string) bool {
				return name == "testing" || strings.Contains(name, "testify")
			}), "%s imports a test package", pkg)
		}
	}
}
