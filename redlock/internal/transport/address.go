package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Address is a parsed address. Exactly one of its fields is set.
type Address struct {
	server   *redis.Options
	sentinel *redis.FailoverOptions
	cluster  *redis.ClusterOptions
}

// ParseAddress never lets a password into its error.
func ParseAddress(addr string) (Address, error) {
	parsed, err := parseURL(addr)
	if err == nil {
		return parsed, nil
	}
	if beforeQuery, _, _ := strings.Cut(addr, "?"); hasSettings(beforeQuery) {
		return parsed, fmt.Errorf("an address: %w", errSettings)
	}
	// Parsers quote what they choke on, so ask again about the address without its secrets.
	shown := redact(addr)
	if _, quotesNothing := errors.AsType[queryError](err); !quotesNothing {
		_, err = parseURL(shown)
		if _, queryIsGone := errors.AsType[queryError](err); err == nil || queryIsGone {
			err = errors.New("its user, password or query is not valid; check the options' names, and write the login " + howToEscape)
		}
	}
	return parsed, fmt.Errorf("address %q: %w", shown, err)
}

var errSettings = errors.New("it has key=value settings, and is not shown as they may hold a password;" +
	" write host:port, or rediss://:password@host:port, " + howToEscape)

// howToEscape is a rule that works for every password, wherever it stands in a URL.
const howToEscape = "with every character of the password but letters and digits escaped, as %5E for ^"

// queryError is a fault in a URL's query, in words that quote none of it.
type queryError string

func (e queryError) Error() string { return string(e) }

// hasSettings reports a connection string, as in host:6380,password=abc,ssl=True, or a piece of one.
func hasSettings(text string) bool { return strings.Contains(text, "=") }

var schemes = regexp.MustCompile(`^(?:redis|valkey)(s?)(?:\+(cluster|sentinel))?$`)

func parseURL(addr string) (a Address, err error) {
	if !strings.Contains(addr, "://") {
		if ip, err := netip.ParseAddr(addr); err == nil && ip.Is6() {
			addr = "[" + strings.ReplaceAll(addr, "%", "%25") + "]"
		}
		if strings.ContainsAny(addr, "@/?, ") {
			return a, errors.New("want one host:port, or a URL such as redis://host:port")
		}
		addr = "redis://" + addr
	}
	u, err := url.Parse(addr)
	if err != nil {
		return a, errors.Unwrap(err)
	}
	if err := checkSizes(u.Query()); err != nil {
		return a, err
	}
	if u.Scheme == "unix" && u.Fragment == "" {
		a.server, err = redis.ParseURL(addr)
		return a, err
	}
	scheme := schemes.FindStringSubmatch(u.Scheme)
	switch port, badPort := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); {
	case u.User == nil && strings.Contains(addr, "@"), u.Fragment != "":
		// An unescaped / ? or # in a password turns its first part into the host.
		return a, errors.New("unexpected @ or #")
	case scheme == nil:
		return a, fmt.Errorf("unknown scheme %q; want redis, redis+cluster, redis+sentinel, any of them with rediss or valkey, or unix", u.Scheme)
	case u.Hostname() == "":
		return a, errors.New("no host")
	case strings.ContainsAny(u.Host, "=,;"):
		return a, errors.New("want one host; further members of a Cluster or a Sentinel group go in the query, each as addr=host:port")
	case badPort != nil || port == 0:
		return a, fmt.Errorf("port %s is not between 1 and 65535", u.Port())
	}

	topology, port := scheme[2], "6379"
	for _, member := range u.Query()["addr"] {
		if host, port, err := net.SplitHostPort(member); topology != "" && (err != nil || host == "" || port == "") {
			return a, queryError("each addr is one host:port, as in addr=host2:6379&addr=host3:6379")
		}
	}
	if topology == "cluster" && !slices.Contains([]string{"", "/", "/0"}, u.Path) { // go-redis would ignore it
		return a, errors.New("a Cluster has only database 0; drop the path")
	}
	if topology == "sentinel" {
		port = "26379"
	}
	// With the port always there, go-redis does not bracket an IPv6 host twice.
	u.Scheme, u.Host = "redis"+scheme[1], net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	switch topology {
	case "cluster":
		a.cluster, err = redis.ParseClusterURL(u.String())
	case "sentinel":
		a.sentinel, err = parseSentinelURL(u.String())
	default:
		a.server, err = redis.ParseURL(u.String())
	}
	return a, err
}

// sizeOption matches the options by which go-redis allocates, and panics if it cannot.
var sizeOption = regexp.MustCompile(`^(pipeline_)?((read|write)_buffer_size|pool_size|(min_idle|max_idle|max_active)_conns|max_concurrent_dials)$`)

func checkSizes(query url.Values) error {
	const mostConnections, mostBytes = 1 << 16, 1 << 24
	for name, values := range query {
		limit := int64(mostConnections)
		if strings.Contains(name, "buffer") {
			limit = mostBytes
		}
		for _, value := range values {
			size, _ := strconv.ParseInt(value, 10, 64) // go-redis reports what is no number
			if sizeOption.MatchString(name) && (size > limit || size < -limit) {
				return queryError(fmt.Sprintf("%s is out of range; the limit is %d", name, limit))
			}
		}
	}
	return nil
}

func parseSentinelURL(addr string) (*redis.FailoverOptions, error) {
	o, err := redis.ParseFailoverURL(addr)
	switch {
	case err != nil:
		return nil, err
	case o.MasterName == "":
		return nil, queryError("a Sentinel address needs ?master_name=NAME")
	case o.RouteByLatency || o.RouteRandomly || o.ReplicaOnly:
		return nil, queryError("a lock needs the master; drop replica_only, route_randomly and route_by_latency")
	case o.Password == "":
		// go-redis gives user:password@ to the Sentinels alone.
		o.Username, o.Password = cmp.Or(o.Username, o.SentinelUsername), o.SentinelPassword
	}
	return o, nil
}

// redact drops the credentials and the query, even from an address that does not parse.
func redact(addr string) string {
	scheme := ""
	if before, rest, ok := strings.Cut(addr, "://"); ok && !strings.ContainsAny(before, ":@") {
		scheme, addr = before+"://", rest
	}
	at := strings.LastIndex(addr, "@")
	if query := strings.Index(addr, "?"); query > at {
		addr = addr[:query]
	} else if query >= 0 {
		return scheme + hidden // the secret may be on either side of the @
	}
	if at < 0 && scheme != "" {
		// With the host forgotten, a password stands where the port should.
		return scheme + notAPort.ReplaceAllString(addr, "$1:"+hidden)
	}
	return scheme + addr[at+1:]
}

const hidden = "***"

var notAPort = regexp.MustCompile(`^([^:/\[]*):\d*[^\d/].*`)
