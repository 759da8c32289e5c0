package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorumlock/quorumlock/redlock"
)

// A fleet is the flags that say which nodes to use, and how.
type fleet struct {
	flags *pflag.FlagSet

	nodes                    []string
	credentials              credentials
	prefix, clusterSlots     string
	rejoinDelay, nodeTimeout time.Duration
	driftFactor              float64
	strict, noQuarantine     bool
}

func (f *fleet) addFlags(root *cobra.Command) {
	// A set of their own, because cobra adds --help to the command's.
	f.flags = pflag.NewFlagSet("fleet", pflag.ContinueOnError)
	f.flags.StringArrayVar(&f.nodes, "nodes", nil, "`list` of independent Redis nodes, or one Cluster")
	f.flags.StringVar(&f.clusterSlots, "cluster-slots", "", "`list` of the hash slots that vote in a Cluster")
	f.credentials.addFlags(f.flags)
	f.flags.StringVar(&f.prefix, "prefix", "lock:", "start of every key")
	f.flags.DurationVar(&f.rejoinDelay, "rejoin-delay", 30*time.Second, "quarantine after a restart")
	f.flags.DurationVar(&f.nodeTimeout, "node-timeout", time.Second, "time a node has to answer")
	f.flags.Float64Var(&f.driftFactor, "drift-factor", 0.01, "allowed error in clock rates")
	f.flags.BoolVar(&f.strict, "strict-quarantine", false, "quarantine a brand-new fleet too")
	f.flags.BoolVar(&f.noQuarantine, "no-quarantine", false, "let restarted nodes vote at once (unsafe)")
	root.PersistentFlags().AddFlagSet(f.flags)
}

// readEnvironment fills in the flags that were not given. Making the variables
// the flags' defaults would print them, passwords and all, in the help.
func (f *fleet) readEnvironment() error {
	var errs []error
	f.flags.VisitAll(func(flag *pflag.Flag) {
		variable := "REDLOCK_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value, set := os.LookupEnv(variable)
		// Compose and CI systems pass an unset variable as an empty one. But no prefix is a prefix too.
		set = set && (value != "" || flag.Name == "prefix")
		if set && !flag.Changed && flag.Value.Set(value) != nil {
			errs = append(errs, fmt.Errorf("%s is %q, which is not a %s", variable, value, flag.Value.Type()))
		}
	})
	return errors.Join(errs...)
}

func (f *fleet) open(opts ...redlock.Option) (*redlock.Locker, error) {
	if err := f.readEnvironment(); err != nil {
		return nil, err
	}
	addrs, err := splitNodes(strings.Join(f.nodes, ","))
	if err != nil {
		return nil, err
	}
	opts = append(opts, redlock.WithPrefix(f.prefix), redlock.WithRejoinDelay(f.rejoinDelay),
		redlock.WithNodeTimeout(f.nodeTimeout), redlock.WithDriftFactor(f.driftFactor))
	if f.clusterSlots != "" {
		slots, err := parseSlots(f.clusterSlots)
		if err != nil {
			return nil, err
		}
		opts = append(opts, redlock.WithClusterSlots(slots...))
	}
	if f.strict {
		opts = append(opts, redlock.WithStrictQuarantine())
	}
	if f.noQuarantine {
		opts = append(opts, redlock.WithoutQuarantine())
	}
	secrets, err := f.credentials.options(addrs)
	if err != nil {
		return nil, err
	}
	opts = append(opts, secrets...)
	return redlock.Open(addrs, opts...)
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func parseSlots(list string) ([]int, error) {
	var slots []int
	for _, word := range splitList(list) {
		slot, err := strconv.Atoi(word)
		if err != nil {
			return nil, fmt.Errorf("cluster slot %q is not a number; give one slot for each vote, as in 2730,8192,13653", word)
		}
		slots = append(slots, slot)
	}
	return slots, nil
}

// splitNodes splits a list as people type it. A password with a separator in it,
// or a whole connection string, falls into pieces that would be dialled and
// printed as hosts. So the signs of one refuse the whole list, without quoting it.
func splitNodes(list string) ([]string, error) {
	addrs := splitList(list)
	if len(addrs) == 0 {
		return nil, errors.New("no nodes: give --nodes or set REDLOCK_NODES")
	}
	for i, addr := range addrs {
		if mayHoldSecret(addr) {
			return nil, fmt.Errorf("node %d is malformed (not shown, as it may hold a password): credentials go in a "+
				"redis:// or rediss:// URL, not in key=value settings or flags, with every character of the password that is not a letter or a digit "+
				"percent-encoded; or put the password in a file, and give --password-file; "+
				"further members of a Cluster or a Sentinel group go in its URL's query, each as addr=host:port", i+1)
		}
	}
	return addrs, nil
}

// mayHoldSecret reports whether a password would pass for the host of addr, or for the next node.
func mayHoldSecret(addr string) bool {
	scheme, rest, isURL := strings.Cut(addr, "://")
	if strings.ContainsAny(scheme, "@=") || strings.HasPrefix(addr, "-") { // as in "redis-cli -a secret"
		return true
	}
	if !isURL || scheme == "unix" {
		return false
	}
	at := strings.LastIndex(rest, "@")
	hostAndPath, _, _ := strings.Cut(rest[at+1:], "?")
	return strings.ContainsAny(rest[:at+1], "/?#") || strings.Contains(hostAndPath, "=")
}
