package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/netip"
	"net/rpc"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	engine "github.com/moby/moby/api/types/container"
	ports "github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	keeperVariable = "QUORUMLOCK_CONTAINER_KEEPER"
	imageVariable  = "REDLOCK_REDIS_IMAGE"
	localImage     = "redlock-redis:local"
	officialImage  = "redis:7"
	dataDir        = "/data"
	maxServers     = 10 // of one back end; the largest scenario has nine
	// emptySnapshot is an RDB file with no keys: the header, the end mark and a
	// zero checksum, which Redis does not verify. The engine can overwrite a file
	// in a stopped container, but cannot delete one.
	emptySnapshot = "REDIS0009\xff\x00\x00\x00\x00\x00\x00\x00\x00"
)

// The keeper takes over here, before main, so that a program that starts containers need
// not call anything first. It serves until its input ends, as it does when the parent dies.
func init() {
	if os.Getenv(keeperVariable) == "" {
		return
	}
	parent := pipes{os.Stdin, os.Stdout}
	os.Stdout = os.Stderr
	signal.Ignore(syscall.SIGPIPE) // a reply to a dead parent must not end the keeper
	k := &keeper{ctx: context.Background()}
	k.stack = sync.OnceValues(k.startStack)
	if err := rpc.RegisterName("Keeper", k); err != nil {
		log.Fatal(err)
	}
	rpc.ServeConn(parent) // it waits for the calls that are under way
	if err := k.removeAll(); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Order tells the keeper what to do to a container.
type Order struct {
	Addr   string
	Action servers.Action
}

// A keeper's exported methods are the calls that Backend makes, in the form of net/rpc.
type keeper struct {
	ctx        context.Context
	docker     *testcontainers.DockerClient
	image      string
	labels     map[string]string
	network    *testcontainers.DockerNetwork
	stack      func() (id string, err error) // startStack, once
	reserved   []*proc.Port                  // by startStack
	taken      atomic.Int32                  // how many of them
	containers sync.Map                      // *testcontainers.DockerContainer by address
}

// Open fails only for want of something.
func (k *keeper) Open(run string, image *string) (err error) {
	if k.docker, err = testcontainers.NewDockerClientWithOpts(k.ctx); err == nil {
		_, err = k.docker.Ping(k.ctx, client.PingOptions{})
	}
	if err != nil {
		return fmt.Errorf("a Docker engine is not available: install and start Docker (%w)", err)
	}
	if err := k.findImage(); err != nil {
		return fmt.Errorf("the image %s is not available: build one with `make image`, or name one in %s (%w)", k.image, imageVariable, err)
	}
	*image, k.labels = k.image, map[string]string{Label: run}
	return nil
}

func (k *keeper) findImage() (err error) {
	candidates := []string{localImage, officialImage}
	if image := os.Getenv(imageVariable); image != "" {
		candidates = []string{image}
	}
	for _, k.image = range candidates {
		if _, err = k.docker.ImageInspect(k.ctx, k.image); err == nil {
			return nil
		}
	}
	if k.image == localImage {
		return err
	}
	// One attempt: testcontainers-go would retry a failed pull for 15 minutes.
	pull, err := k.docker.ImagePull(k.ctx, k.image, client.ImagePullOptions{})
	if err != nil {
		return err
	}
	return pull.Wait(k.ctx)
}

// startStack starts an idle container, whose network stack the servers share, so that any of
// them can be killed. Each port is published under its own number: 127.0.0.1:port then means the
// same inside and on the host, as replicas, Sentinels and the members of a Cluster need.
func (k *keeper) startStack() (id string, err error) {
	if k.network, err = network.New(k.ctx, network.WithLabels(k.labels)); err != nil {
		return "", err
	}
	var exposed []string
	bindings := ports.PortMap{}
	for range maxServers {
		port, err := proc.ReservePort()
		if err != nil {
			return "", err
		}
		k.reserved = append(k.reserved, port)
		exposed = append(exposed, port.String())
		bindings[ports.MustParsePort(port.String())] = []ports.PortBinding{{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: port.String()}}
	}
	return k.run("", []string{"--port", "0", "--unixsocket", "idle.sock"},
		network.WithNetwork(nil, k.network), testcontainers.WithExposedPorts(exposed...),
		testcontainers.WithHostConfigModifier(func(host *engine.HostConfig) { host.PortBindings = bindings }))
}

func (k *keeper) Start(cfg servers.Config, addr *string) error {
	stack, err := k.stack()
	if err != nil {
		return err
	}
	n := k.taken.Add(1)
	if n > maxServers {
		return fmt.Errorf("a back end has room for %d containers only", maxServers)
	}
	port := k.reserved[n-1]
	*addr = port.Addr()
	file := testcontainers.ContainerFile{Reader: strings.NewReader(cfg.Sentinel), ContainerFilePath: path.Join(dataDir, servers.SentinelFile), FileMode: 0o644}
	_, err = k.run(*addr, cfg.Arguments(port.String()), testcontainers.WithFiles(file),
		testcontainers.WithHostConfigModifier(func(host *engine.HostConfig) { host.NetworkMode = engine.NetworkMode("container:" + stack) }))
	return err
}

// run starts redis-server in a new container, and files that under addr.
func (k *keeper) run(addr string, args []string, options ...testcontainers.ContainerCustomizer) (id string, err error) {
	c, err := testcontainers.Run(k.ctx, k.image, append(options,
		testcontainers.WithCmd(slices.Concat([]string{"redis-server"}, args, []string{"--protected-mode", "no"})...),
		testcontainers.WithLabels(k.labels),
		// An open port would prove nothing: the engine's proxy accepts connections before Redis does.
		testcontainers.WithWaitStrategy(wait.ForLog(servers.ReadyLine.String()).AsRegexp().WithPollInterval(20*time.Millisecond)),
		// Redis gets no chance to shut down in order.
		testcontainers.WithConfigModifier(func(c *engine.Config) { c.StopSignal, c.WorkingDir = "SIGKILL", dataDir }),
	)...)
	if c == nil {
		return "", err
	}
	k.containers.Store(addr, c)
	return c.ID, k.withLog(c, err)
}

// withLog adds the server's own words to the error of a start.
func (k *keeper) withLog(c *testcontainers.DockerContainer, startErr error) error {
	if startErr == nil {
		return nil
	}
	output, err := c.Logs(k.ctx)
	if err != nil {
		return startErr
	}
	defer output.Close()
	text, _ := io.ReadAll(io.LimitReader(output, 4<<10))
	return fmt.Errorf("%w\n%s", startErr, text)
}

func (k *keeper) Do(order Order, _ *struct{}) error {
	found, _ := k.containers.Load(order.Addr)
	c := found.(*testcontainers.DockerContainer)
	if order.Action == servers.Pause || order.Action == servers.Resume {
		return k.freeze(c, order.Action == servers.Pause)
	}
	if err := c.Stop(k.ctx, nil); err != nil || order.Action == servers.Kill {
		return err
	}
	if order.Action == servers.Empty {
		if err := c.CopyToContainer(k.ctx, []byte(emptySnapshot), path.Join(dataDir, servers.SnapshotFile), 0o644); err != nil {
			return err
		}
	}
	// The log still has the ready lines of the earlier starts.
	c.WaitingFor.(*wait.MultiStrategy).Strategies[0].(*wait.LogStrategy).Occurrence++
	return k.withLog(c, c.Start(k.ctx))
}

func (k *keeper) freeze(c *testcontainers.DockerContainer, frozen bool) error {
	state, err := c.State(k.ctx)
	switch {
	case err != nil:
	case !state.Running:
		err = errors.New("the server is not running")
	case state.Paused == frozen:
	case frozen:
		_, err = k.docker.ContainerPause(k.ctx, c.ID, client.ContainerPauseOptions{})
	default:
		_, err = k.docker.ContainerUnpause(k.ctx, c.ID, client.ContainerUnpauseOptions{})
	}
	return err
}

func (k *keeper) removeAll() error {
	var removing errgroup.Group
	for _, c := range k.containers.Range {
		removing.Go(func() error { return testcontainers.TerminateContainer(c.(*testcontainers.DockerContainer)) })
	}
	if err := removing.Wait(); err != nil || k.network == nil {
		return err
	}
	return k.network.Remove(k.ctx)
}
