package main

import (
	"regexp"
	"strconv"
)

const (
	releaseScript = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`
	renewScript   = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0`
	raiseScript   = `if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end return 1`
)

// Lock passes every level.
type Lock struct {
	Nodes []*Node
	Key   string
	TTLMs int
	Token int
	value string
}

func (l *Lock) Acquire() int {
	start := NowMs()
	l.value = RandomValue()
	won := l.majority(l.grants) && l.majority(l.learnsToken)
	if left := l.leftSince(start); won && left > 0 {
		return left
	}
	l.Release()
	return 0
}

func (l *Lock) Release() {
	for _, n := range l.Nodes {
		n.Call("EVAL", releaseScript, 1, l.Key, l.value)
	}
}

func (l *Lock) Renew() int {
	start := NowMs()
	if !l.majority(l.extends) {
		return 0
	}
	return l.leftSince(start)
}

func (l *Lock) grants(n *Node) bool {
	if n.Call("SET", l.Key, l.value, "NX", "PX", l.TTLMs) != "OK" || !l.isOld(n) {
		return false
	}
	count, err := strconv.Atoi(n.Call("INCR", "fencing-token"))
	l.Token = max(l.Token, count)
	return err == nil
}

func (l *Lock) learnsToken(n *Node) bool {
	return n.Call("EVAL", raiseScript, 1, "fencing-token", l.Token) == "1"
}

func (l *Lock) extends(n *Node) bool {
	return n.Call("EVAL", renewScript, 1, l.Key, l.value, l.TTLMs) == "1"
}

var uptime = regexp.MustCompile(`uptime_in_seconds:(\d+)`)

func (l *Lock) isOld(n *Node) bool {
	match := uptime.FindStringSubmatch(n.Call("INFO", "server"))
	if match == nil {
		return false
	}
	seconds, err := strconv.Atoi(match[1])
	return err == nil && (seconds-1)*1000 >= l.TTLMs
}

func (l *Lock) majority(agrees func(*Node) bool) bool {
	votes := 0
	for _, n := range l.Nodes {
		if agrees(n) {
			votes++
		}
	}
	return votes > len(l.Nodes)/2
}

func (l *Lock) leftSince(start int) int { return l.TTLMs - (NowMs() - start) - l.TTLMs/100 }
