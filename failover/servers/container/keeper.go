package container

import (
	"bytes"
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
	"sync"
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
)

const (
	keeperVariable = "QUORUMLOCK_CONTAINER_KEEPER"
	imageVariable  = "REDLOCK_REDIS_IMAGE"
	localImage     = "redlock-redis:local"
	officialImage  = "redis:7"
	dataDir        = "/data"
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

// Engine is the keeper's answer to Open.
type Engine struct {
	Image   string
	Missing *servers.UnavailableError
}

// Spec describes a container of redis-server to the keeper.
type Spec struct {
	Name    string // also its host name for the other containers
	Args    []string
	Files   map[string][]byte // by path
	Ports   []string          // published on loopback under their own numbers
	StackOf string            // the container whose network stack it shares, if any
}

// Order tells the keeper what to do to a container.
type Order struct {
	Name   string
	Frozen bool         // for Freeze
	Data   servers.Data // for Restart
}

// A keeper's exported methods are the calls that Backend makes, in the form of net/rpc.
type keeper struct {
	ctx        context.Context
	docker     *testcontainers.DockerClient
	image      string
	labels     map[string]string
	network    *testcontainers.DockerNetwork
	containers sync.Map // *testcontainers.DockerContainer by Spec.Name
}

func (k *keeper) Open(run string, found *Engine) (err error) {
	if k.docker, err = testcontainers.NewDockerClientWithOpts(k.ctx); err == nil {
		_, err = k.docker.Ping(k.ctx, client.PingOptions{})
	}
	if err != nil {
		found.Missing = &servers.UnavailableError{What: "a Docker engine", Remedy: fmt.Sprintf("install and start Docker (%v)", err)}
		return nil
	}
	if err := k.findImage(); err != nil {
		remedy := fmt.Sprintf("build one with `make image`, or name one in %s (%v)", imageVariable, err)
		found.Missing = &servers.UnavailableError{What: "the image " + k.image, Remedy: remedy}
		return nil
	}
	found.Image, k.labels = k.image, map[string]string{Label: run}
	k.network, err = network.New(k.ctx, network.WithLabels(k.labels))
	return err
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

func (k *keeper) Start(spec Spec, _ *struct{}) error {
	options := []testcontainers.ContainerCustomizer{
		testcontainers.WithCmd(slices.Concat([]string{"redis-server"}, spec.Args, []string{"--dir", dataDir, "--protected-mode", "no"})...),
		testcontainers.WithLabels(k.labels),
		testcontainers.WithExposedPorts(spec.Ports...),
		// An open port would prove nothing: the engine's proxy accepts connections before Redis does.
		testcontainers.WithWaitStrategy(wait.ForLog(servers.ReadyLine.String()).AsRegexp().WithPollInterval(20 * time.Millisecond)),
		// Redis gets no chance to shut down in order.
		testcontainers.WithConfigModifier(func(c *engine.Config) { c.StopSignal = "SIGKILL" }),
		testcontainers.WithHostConfigModifier(func(host *engine.HostConfig) { k.connect(host, spec) }),
	}
	if spec.StackOf == "" {
		options = append(options, network.WithNetwork([]string{spec.Name}, k.network))
	}
	for path, content := range spec.Files {
		file := testcontainers.ContainerFile{Reader: bytes.NewReader(content), ContainerFilePath: path, FileMode: 0o644}
		options = append(options, testcontainers.WithFiles(file))
	}
	c, err := testcontainers.Run(k.ctx, k.image, options...)
	if c == nil {
		return err
	}
	k.containers.Store(spec.Name, c)
	return k.withLog(c, err)
}

func (k *keeper) connect(host *engine.HostConfig, spec Spec) {
	if spec.StackOf != "" {
		host.NetworkMode = engine.NetworkMode("container:" + k.find(spec.StackOf).ID)
	}
	host.PortBindings = ports.PortMap{}
	for _, port := range spec.Ports {
		host.PortBindings[ports.MustParsePort(port)] = []ports.PortBinding{{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: port}}
	}
}

func (k *keeper) find(name string) *testcontainers.DockerContainer {
	c, _ := k.containers.Load(name)
	return c.(*testcontainers.DockerContainer)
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

func (k *keeper) Kill(name string, _ *struct{}) error { return k.find(name).Stop(k.ctx, nil) }

func (k *keeper) Freeze(order Order, _ *struct{}) error {
	c := k.find(order.Name)
	state, err := c.State(k.ctx)
	switch {
	case err != nil:
	case !state.Running:
		err = errors.New("the server is not running")
	case state.Paused == order.Frozen:
	case order.Frozen:
		_, err = k.docker.ContainerPause(k.ctx, c.ID, client.ContainerPauseOptions{})
	default:
		_, err = k.docker.ContainerUnpause(k.ctx, c.ID, client.ContainerUnpauseOptions{})
	}
	return err
}

func (k *keeper) Restart(order Order, _ *struct{}) error {
	c := k.find(order.Name)
	if err := c.Stop(k.ctx, nil); err != nil {
		return err
	}
	if order.Data == servers.Empty {
		if err := c.CopyToContainer(k.ctx, []byte(emptySnapshot), path.Join(dataDir, servers.SnapshotFile), 0o644); err != nil {
			return err
		}
	}
	// The log still has the ready lines of the earlier starts.
	c.WaitingFor.(*wait.MultiStrategy).Strategies[0].(*wait.LogStrategy).Occurrence++
	return k.withLog(c, c.Start(k.ctx))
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
