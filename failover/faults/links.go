package faults

import (
	"context"
	"regexp"

	"github.com/quorumlock/quorumlock/failover/servers/link"
)

// mayWrite matches a request with a command that a lock could change its key with.
var mayWrite = regexp.MustCompile(`(?i)\r\n(del|delex|unlink|getdel|getset|getex|set|m?setnx|p?setex|p?expire(at)?|hset|hdel|zadd|zrem|eval(sha)?|fcall|exec)\r\n`)

func (f Fault) linkEffect() (link.Effect, bool) {
	effect, ok := map[Kind]link.Effect{
		Partition:    {Direction: link.Both, Lose: true},
		Delay:        {Direction: link.Both, Delay: f.Delay},
		SlowReplies:  {Direction: link.Replies, Delay: f.Delay},
		LateRequests: {Direction: link.Requests, Hold: true},
		LateWrites:   {Direction: link.Requests, Hold: true, Only: mayWrite},
		LateReplies:  {Direction: link.Replies, Hold: true},
		LostReplies:  {Direction: link.Replies, Lose: true},
	}[f.Kind]
	return effect, ok
}

func (f Fault) onLinks(effect link.Effect) Heal {
	var undos []func()
	for _, l := range f.Links {
		undos = append(undos, l.Apply(effect))
	}
	return func(context.Context) error {
		for _, undo := range undos {
			undo()
		}
		return nil
	}
}
