package transport

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/identify.lua
var identifyScript string

// oldestMajor is the first major version of Redis that the lock's scripts run on.
const oldestMajor = 7

// Info has the fields of a reply to INFO.
type Info map[string]string

func parseInfo(text string) Info {
	info := make(Info, strings.Count(text, "\n"))
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	return info
}

// Number is 0 for a field that the server did not tell.
func (i Info) Number(field string) int64 {
	n, _ := strconv.ParseInt(i[field], 10, 64)
	return n
}

func (i Info) run() string    { return i["run_id"] }
func (i Info) replID() string { return i["master_replid"] }

func (i Info) inCluster() bool { return i["redis_mode"] == "cluster" || i["server_mode"] == "cluster" }

// hasFedReplica reports a process from which a replica has ever copied.
func (i Info) hasFedReplica() bool { return i.Number("sync_full")+i.Number("sync_partial_ok") > 0 }

// alwaysAlone reports a server that no replica can have replaced.
func (i Info) alwaysAlone() bool {
	return !i.hasFedReplica() && i.Number("connected_slaves") == 0 && i.Number("repl_backlog_active") == 0
}

var onlineReplica = regexp.MustCompile(`^ip=(.*),port=([1-9]\d*),state=online`)

// replicas returns the addresses of those that could be promoted. A backup tool has no port, and a
// replica that has just reconnected may be listed twice.
func (i Info) replicas() (addrs []string) {
	for index := range i.Number("connected_slaves") {
		if match := onlineReplica.FindStringSubmatch(i[fmt.Sprint("slave", index)]); match != nil {
			addrs = append(addrs, net.JoinHostPort(match[1], match[2]))
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// processor is a go-redis client or one of its connections.
type processor interface {
	Process(context.Context, redis.Cmder) error
}

// identify asks a server who it is. It fails unless that is a master on which the lock is safe.
func (n *Node) identify(ctx context.Context, server processor) (Info, error) {
	text, err := sendOnce(ctx, server, "eval", identifyScript, 1, n.Meta())
	if brokenConnection(err) {
		if again, errAgain := sendOnce(ctx, server, "eval", identifyScript, 1, n.Meta()); errAgain == nil {
			text, err = again, nil
		}
	}
	if err != nil {
		return nil, err
	}
	n.answered.Store(true)
	info := parseInfo(text)
	majorText, _, _ := strings.Cut(info["redis_version"], ".")
	major, unknownVersion := strconv.Atoi(majorText)
	switch {
	case info.run() == "":
		return nil, errBlind
	case unknownVersion == nil && major < oldestMajor:
		return nil, &Mistake{
			Problem: "the server is Redis " + info["redis_version"], Remedy: "upgrade it to Redis 7.0 or later, or to Valkey",
			incurable: true,
		}
	case info["role"] != "master":
		return nil, errReplica
	case info.inCluster() && !n.InCluster():
		return nil, errClusterMember
	}
	return info, nil
}
