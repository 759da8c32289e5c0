package script

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func encode(k Keyspace, requests ...*Request) *Call {
	c := Client{Keyspace: k, Locker: "locker", RejoinDelay: 30 * time.Second, NodeTimeout: time.Second, Quarantine: 31 * time.Second, ListSize: 5}
	call := &Call{}
	c.Encode(call, Batch{Requests: requests, Sent: 77, Wall: 42_999, Master: Confirmation{Run: "run", ReplID: "replid"}, Known: "id"})
	return call
}

const headArgs, runArgs = 8, 9

func TestNeighboursShareARun(t *testing.T) {
	call := encode(NewKeyspace("p:"),
		&Request{Op: Acquire, Key: "p:a", Value: "A", TTL: time.Second, Mark: 1, Proposal: 10},
		&Request{Op: Acquire, Key: "p:b", Value: "A", TTL: time.Second, Mark: 2, Proposal: 10},
		&Request{Op: Acquire, Key: "p:c", Value: "C", TTL: time.Second, Mark: 3, Proposal: 30},
		&Request{Op: Release, Key: "p:d", Value: "D"},
		&Request{Op: Release, Key: "p:e", Value: "E", Ticket: FirstTicket})
	assert.Equal(t, strings.Fields("p:__redlock__ p:a p:b p:c p:d p:e"), call.Keys)
	assert.Equal(t, "locker,30000000 31000 5 0  0 1 run replid id,42,77,1000000,7500000,,,"+
		"acquire,2,1,1,1000,0,A,10,0,1,2,"+
		"acquire,1,1,1,1000,0,C,30,0,3,"+
		"release,1,1,1,0,0,,,0,D,"+
		"release,1,1,1,0,1000000000000000,,,0,E", strings.Join(call.Args, ","))
}

func TestATTLIsRoundedUp(t *testing.T) {
	for ttl, want := range map[time.Duration]string{time.Second - 1: "1000", time.Second: "1000", time.Second + 1: "1001"} {
		assert.Equal(t, want, encode(NewKeyspace(""), &Request{Op: Acquire, TTL: ttl}).Args[headArgs+4])
	}
}

// A wrong count would shift the keys and arguments of every later request in the batch.
func TestEveryOpIsEncodedAsItSays(t *testing.T) {
	for op := Acquire; int(op) < len(ops); op++ {
		call := encode(ClusterKeyspace("p:", 8192), &Request{Op: op, Key: "p:{name}", Value: "p:stem", Sender: &Sender{}, Roster: &Roster{}})
		run := call.Args[headArgs:]
		assert.Equal(t, []string{op.String(), "1", strconv.Itoa(len(call.Keys) - 1), strconv.Itoa(len(run) - runArgs)}, run[:4])
		assert.Regexp(t, `(function \w+\.|run.name == ')`+op.String()+`[(']`, call.Script.Source)
		for _, key := range call.Keys {
			assert.True(t, strings.HasPrefix(key, "p:{8209}"), "%s: %s lies in another slot", op, key)
		}
	}
}

func TestBothSidesAgreeOnTheLifeOfATicket(t *testing.T) {
	require.Contains(t, batchScript.Source, fmt.Sprintf("TICKET_LIFE = '%d'", TicketLife.Milliseconds()))
}
