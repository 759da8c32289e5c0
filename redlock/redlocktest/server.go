package redlocktest

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/model"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// server answers the commands that a locker sends. The lock's own Lua runs on a model of Redis.
type server struct {
	down atomic.Bool

	mu      sync.Mutex
	redis   model.Redis
	lua     *model.Interpreter
	scripts map[string]*script.Script
	// subscribers has the latest connection to ask for each channel. A channel belongs to one locker.
	subscribers map[string]*connection
}

func newServer() *server {
	identity := &model.Identity{RunID: "redlocktest", ReplID: "redlocktest", Started: time.Now().UnixMicro()}
	return &server{
		redis:       model.Redis{Identity: identity, Keys: model.Keys{}},
		lua:         model.NewInterpreter(),
		scripts:     map[string]*script.Script{},
		subscribers: map[string]*connection{},
	}
}

// run returns the reply to one command.
func (s *server) run(from *connection, name string, args []string) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.redis.Clock = time.Now().UnixMicro()
	switch {
	case from.feelsOutages && s.down.Load():
		return failure("ERR the test's fleet is down")
	case name == "eval":
		return s.eval(s.load(args[0]), args[1:])
	case name == "evalsha":
		return s.eval(s.scripts[args[0]], args[1:])
	case name == "subscribe":
		s.subscribers[args[0]] = from
		return array(text("subscribe"), text(args[0]), ":1\r\n")
	case name == "scan": // CURSOR MATCH PATTERN ...
		return onlyPage(s.scanStrings(args[2]))
	case name == "hscan": // KEY CURSOR MATCH PATTERN ...
		return onlyPage(s.scanFields(args[0], args[3]))
	}
	return failure("ERR unknown command '" + name + "' in redlocktest")
}

func (s *server) load(source string) *script.Script {
	hash := script.Digest(source)
	if s.scripts[hash] == nil {
		s.scripts[hash] = &script.Script{Source: source, Hash: hash}
	}
	return s.scripts[hash]
}

// eval takes the number of keys, the keys, and the script's arguments.
func (s *server) eval(program *script.Script, args []string) reply {
	if program == nil {
		return failure("NOSCRIPT No matching script")
	}
	keys, err := strconv.Atoi(args[0])
	if err != nil {
		return failure("ERR " + err.Error())
	}
	result, err := s.lua.Eval(&s.redis, &script.Call{Script: program, Keys: args[1 : 1+keys], Args: args[1+keys:]})
	for _, m := range s.redis.Published {
		if subscriber := s.subscribers[m.Channel]; subscriber != nil {
			subscriber.offer(array(text("message"), text(m.Channel), text(m.Payload)))
		}
	}
	s.redis.Published = nil
	if err != nil {
		return failure(err.Error())
	}
	return text(result)
}

var escaped = regexp.MustCompile(`\\(.)`)

// matching takes the one kind of pattern that a locker sends: escaped text, and then a star.
func matching[V any](all map[string]V, pattern string) []string {
	prefix := escaped.ReplaceAllString(strings.TrimSuffix(pattern, "*"), "$1")
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (s *server) scanStrings(pattern string) (found []reply) {
	for _, key := range matching(s.redis.Keys, pattern) {
		if e := s.redis.Lookup(key); e != nil && e.Fields == nil && e.Members == nil {
			found = append(found, text(key))
		}
	}
	return found
}

func (s *server) scanFields(key, pattern string) (found []reply) {
	hash := s.redis.Lookup(key)
	if hash == nil {
		return nil
	}
	for _, field := range matching(hash.Fields, pattern) {
		found = append(found, text(field), text(hash.Fields[field]))
	}
	return found
}

func onlyPage(found []reply) reply { return array(text("0"), array(found...)) }
