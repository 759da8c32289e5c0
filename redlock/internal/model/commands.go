package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

var (
	errWrongType = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")
	errNotNumber = errors.New("ERR value is not an integer or out of range")
)

// command returns the reply as a script sees it: a missing value is false.
// It panics on what the model does not have, so that a new command cannot pass unseen.
func (r *Redis) command(name string, args []string) (lua.LValue, error) {
	switch name {
	case "TIME":
		return list([]string{strconv.FormatInt(r.Clock/1e6, 10), strconv.FormatInt(r.Clock%1e6, 10)}), nil
	case "INFO":
		if r.Blind {
			return nil, errors.New("ERR This Redis command is not allowed from script")
		}
		return lua.LString(r.Info(args[0])), nil
	case "PUBLISH":
		r.Published = append(r.Published, Message{args[0], args[1]})
		return lua.LNumber(0), nil
	case "DEL", "EXISTS":
		return r.count(args, name == "DEL"), nil
	case "MGET":
		return r.mget(args), nil
	}
	key, e := args[0], r.Lookup(args[0])
	switch name {
	case "SET":
		return r.set(key, e, args[1], args[2:])
	case "GET":
		if e != nil && !e.isText() {
			return nil, errWrongType
		}
		return textOf(e), nil
	case "PTTL":
		return r.timeLeft(e), nil
	case "PEXPIRE":
		return r.expire(key, e, args[1], slices.Contains(args[2:], "GT"))
	case "HMGET", "HSET", "HDEL", "HSCAN":
		return r.onHash(name, key, e, args[1:])
	case "ZADD", "ZRANGE", "ZREM", "ZREMRANGEBYRANK":
		return r.onSortedSet(name, key, e, args[1:])
	}
	panic("the model has no command " + name)
}

func count(on bool) int {
	if on {
		return 1
	}
	return 0
}

// Info is the text of one section of INFO.
func (r *Redis) Info(section string) string {
	switch section {
	case "server":
		return fmt.Sprintf("redis_mode:standalone\r\nrun_id:%s\r\nuptime_in_seconds:%d\r\n", r.RunID, r.Clock/1e6-r.Started/1e6)
	case "replication":
		return fmt.Sprintf("role:master\r\nmaster_replid:%s\r\nmaster_replid2:%s\r\nrepl_backlog_active:%d\r\n", r.ReplID, r.FormerReplID, count(r.Backlog))
	case "stats":
		return fmt.Sprintf("total_net_repl_input_bytes:%d\r\nevicted_keys:%d\r\n", r.Followed, count(r.Evicted))
	case "memory":
		return fmt.Sprintf("maxmemory:%d\r\nmaxmemory_policy:%s\r\n", count(r.Policy != ""), cmp.Or(r.Policy, "noeviction"))
	case "commandstats":
		return "cmdstat_info:calls=1\r\n" + strings.Repeat("cmdstat_flushall:calls=1\r\n", count(r.Flushed))
	}
	panic("the model has no INFO " + section)
}

func (e *Entry) isText() bool { return e.Fields == nil && e.Members == nil }

func textOf(e *Entry) lua.LValue {
	if e == nil || !e.isText() {
		return lua.LFalse
	}
	return lua.LString(e.Text)
}

func (r *Redis) mget(keys []string) lua.LValue {
	values := table(len(keys))
	for i, key := range keys {
		values.RawSetInt(i+1, textOf(r.Lookup(key)))
	}
	return values
}

func (r *Redis) count(keys []string, remove bool) (found lua.LNumber) {
	for _, key := range keys {
		if r.Lookup(key) == nil {
			continue
		}
		if found++; remove {
			delete(r.Keys, key)
		}
	}
	return found
}

// set takes [NX] PX ms, as every key that the scripts set has an expiry.
func (r *Redis) set(key string, old *Entry, text string, options []string) (lua.LValue, error) {
	onlyNew := options[0] == "NX"
	if onlyNew {
		options = options[1:]
	}
	if len(options) != 2 || options[0] != "PX" {
		panic(fmt.Sprint("the model has no SET with ", options))
	}
	switch ms, err := strconv.ParseInt(options[1], 10, 64); {
	case err != nil:
		return nil, errNotNumber
	case ms <= 0:
		return nil, errors.New("ERR invalid expire time in 'set' command")
	case onlyNew && old != nil:
		return lua.LFalse, nil
	default:
		r.Keys[key] = &Entry{Text: text, Expires: r.millis() + ms}
		return field("ok", "OK"), nil
	}
}

func (r *Redis) timeLeft(e *Entry) lua.LNumber {
	switch {
	case e == nil:
		return -2
	case e.Expires == 0:
		return -1
	}
	return lua.LNumber(e.Expires - r.millis())
}

func (r *Redis) expire(key string, e *Entry, text string, onlyLater bool) (lua.LValue, error) {
	switch ms, err := strconv.ParseInt(text, 10, 64); {
	case err != nil:
		return nil, errNotNumber
	case e == nil, onlyLater && (e.Expires == 0 || r.millis()+ms <= e.Expires):
		return lua.LNumber(0), nil
	case ms <= 0:
		delete(r.Keys, key)
	default:
		e.Expires = r.millis() + ms
	}
	return lua.LNumber(1), nil
}

func (r *Redis) onHash(name, key string, e *Entry, args []string) (lua.LValue, error) {
	if e == nil {
		e = &Entry{Fields: map[string]string{}}
	} else if e.Fields == nil {
		return nil, errWrongType
	}
	before := len(e.Fields)
	switch name {
	case "HSCAN":
		return e.scan(args), nil
	case "HDEL":
		for _, field := range args {
			delete(e.Fields, field)
		}
		if len(e.Fields) == 0 {
			delete(r.Keys, key)
		}
		return lua.LNumber(before - len(e.Fields)), nil
	case "HSET":
		for pair := range slices.Chunk(args, 2) {
			e.Fields[pair[0]] = pair[1]
		}
		r.Keys[key] = e
		return lua.LNumber(len(e.Fields) - before), nil
	}
	values := table(len(args))
	for i, name := range args {
		if text, ok := e.Fields[name]; ok {
			values.RawSetInt(i+1, lua.LString(text))
		} else {
			values.RawSetInt(i+1, lua.LFalse)
		}
	}
	return values, nil
}

// scan takes CURSOR MATCH PREFIX*, and gives all in one page, as Redis does for a small hash.
func (e *Entry) scan(args []string) lua.LValue {
	var found []string
	for _, field := range slices.Sorted(maps.Keys(e.Fields)) {
		if strings.HasPrefix(field, strings.TrimSuffix(args[2], "*")) {
			found = append(found, field, e.Fields[field])
		}
	}
	page := list([]string{"0"})
	page.RawSetInt(2, list(found))
	return page
}

func (r *Redis) onSortedSet(name, key string, e *Entry, args []string) (lua.LValue, error) {
	if e == nil {
		e = &Entry{}
	} else if e.Members == nil {
		return nil, errWrongType
	}
	before := len(e.Members)
	switch at, found := slices.BinarySearch(e.Members, args[len(args)-1]); {
	case name == "ZADD" && !found:
		e.Members = slices.Insert(e.Members, at, args[1])
	case name == "ZREM" && found:
		e.Members = slices.Delete(e.Members, at, at+1)
	case name == "ZRANGE":
		from, to := ranks(args, before)
		return list(e.Members[from:to]), nil
	case name == "ZREMRANGEBYRANK":
		from, to := ranks(args, before)
		e.Members = slices.Delete(e.Members, from, to)
	}
	if r.Keys[key] = e; len(e.Members) == 0 {
		delete(r.Keys, key)
	}
	return lua.LNumber(max(len(e.Members)-before, before-len(e.Members))), nil
}

// ranks turns a first and a last rank, which count from the end if negative, into slice bounds.
func ranks(args []string, size int) (from, to int) {
	rank := func(text string) int {
		n, err := strconv.Atoi(text)
		if err != nil {
			panic(err)
		}
		if n < 0 {
			return n + size
		}
		return n
	}
	from = min(max(rank(args[0]), 0), size)
	return from, min(max(rank(args[1])+1, from), size)
}
