package transport

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Sender makes one call at a time to a node, and reuses its storage from call to call.
type Sender struct {
	node   *Node
	call   script.Call
	args   []any
	result script.Result

	// Calls that start close together share a context, since a timer for each shows in profiles.
	ctx     context.Context
	cancel  context.CancelFunc
	goodFor time.Time
}

// NewSender returns a sender, which the caller must close.
func (n *Node) NewSender() *Sender { return &Sender{node: n, cancel: func() {}} }

// Close frees the sender's timer.
func (s *Sender) Close() { s.cancel() }

// context bounds dialling and the wait for a pooled connection.
func (s *Sender) context() context.Context {
	if now, timeout := time.Now(), s.node.NodeTimeout; !now.Before(s.goodFor) {
		s.cancel()
		s.goodFor = now.Add(timeout / 64)
		s.ctx, s.cancel = context.WithDeadline(context.Background(), s.goodFor.Add(timeout))
	}
	return s.ctx
}

// Send runs the batch on the node. The result is valid until the next Send.
func (s *Sender) Send(b script.Batch) *script.Result {
	ctx := s.context()
	s.result.Resent = false
	err := s.try(ctx, b)
	if len(b.Requests) > 1 && keyDenied(err) {
		err = s.sendAllowed(ctx, b, err)
	}
	if err != nil {
		if timedOut(err) {
			err = s.node.atOwnMaster(err) // the error of a context names nobody
		}
		s.result.Fail(s.node.diagnose(ctx, err))
	}
	s.explainReplies(ctx)
	if s.result.Marker != nil {
		s.node.sawReply(s.result.Marker.Run)
	}
	return &s.result
}

func (s *Sender) explainReplies(ctx context.Context) {
	var refusal *script.Failure // finding its cause takes a call, so the requests share it
	for i := range s.result.Replies {
		switch reply := &s.result.Replies[i]; {
		case reply.Failure == nil, reply.Failure.Incurable:
		case !mentions(reply.Failure.Err, notFromScripts):
			reply.Failure = s.node.Explain(reply.Failure.Err)
		case refusal == nil:
			refusal = s.node.diagnose(ctx, reply.Failure.Err)
			fallthrough
		default:
			reply.Failure = refusal
		}
	}
}

func (s *Sender) try(ctx context.Context, b script.Batch) error {
	s.node.Encode(&s.call, b)
	text, err := s.run(ctx)
	if err == nil {
		s.result.Decode(text, b)
	}
	return err
}

// sendAllowed follows an ACL's refusal of a whole call, which one forbidden name is enough
// for. It asks about the keys of each request, fails those that are denied and sends the rest.
func (s *Sender) sendAllowed(ctx context.Context, b script.Batch, denial error) error {
	answers, _ := s.node.client().Pipelined(ctx, func(pipe redis.Pipeliner) error { // each answer has its own error
		for i := range b.Requests {
			s.node.Encode(&s.call, script.Batch{Requests: b.Requests[i : i+1]})
			pipe.Exists(ctx, s.call.Keys...)
		}
		return nil
	})
	allowed := b
	allowed.Requests = nil
	for i, answer := range answers {
		if !keyDenied(answer.Err()) {
			allowed.Requests = append(allowed.Requests, b.Requests[i])
		}
	}
	if len(allowed.Requests) == 0 {
		return denial
	}
	if err := s.try(ctx, allowed); err != nil || s.result.Failure != nil {
		return err
	}
	for i, answer := range answers {
		if keyDenied(answer.Err()) {
			s.result.Replies = slices.Insert(s.result.Replies, i, script.Reply{Answer: script.Failed, Failure: &script.Failure{Err: denial}})
		}
	}
	return nil
}

// run sends the encoded call.
func (s *Sender) run(ctx context.Context) (string, error) {
	c := &s.call
	// go-redis routes by the first key. It writes a *string as it does a string, and a
	// pointer needs no allocation to pass as any.
	s.args = append(s.args[:0], "evalsha", &c.Script.Hash, len(c.Keys), c.Keys[0])
	for i := 1; i < len(c.Keys); i++ {
		s.args = append(s.args, &c.Keys[i])
	}
	for i := range c.Args {
		s.args = append(s.args, &c.Args[i])
	}
	text, err := sendOnce(ctx, s.node.client(), s.args...)
	if brokenConnection(err) {
		s.result.Resent = true
		text, err = sendOnce(ctx, s.node.client(), s.args...)
	}
	if err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		s.args[0], s.args[1] = "eval", c.Script.Source
		text, err = sendOnce(ctx, s.node.client(), s.args...)
	}
	if err == nil && !s.node.answered.Load() {
		s.node.answered.Store(true)
	}
	return text, err
}

// unretried turns off go-redis's retries for one command. They would spend the whole
// node timeout on a dead node, and then report the timeout in place of its cause.
type unretried struct{ *redis.StringCmd }

func (unretried) NoRetry() bool { return true }

func sendOnce(ctx context.Context, server processor, args ...any) (string, error) {
	cmd := redis.NewStringCmd(ctx, args...)
	err := server.Process(ctx, unretried{cmd})
	return cmd.Val(), err
}

// brokenConnection reports an error that a fresh connection may cure at once.
func brokenConnection(err error) bool {
	if err == nil || fromServer(err) || timedOut(err) {
		return false
	}
	op, ok := errors.AsType[*net.OpError](err)
	return !ok || op.Op != "dial"
}
