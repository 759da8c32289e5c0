package script

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The script replies with one string, which costs Redis much less than an array does.
// It has a line for each request, and then one for the marker, empty if none was read.
//
//	0        no
//	-1       no: the handle is used
//	-2       the request came too late, and did nothing
//	-3       the server is not the confirmed master, and did nothing
//	-4       the node is in quarantine, and did nothing
//	+        yes, with the token that was proposed
//	number   yes; see [Reply.Value]
//	=ms ms   the job is done, and its record has that long left
//	?fields  a [Sighting]
//	#fields  a [Census]
//	!text    the request failed

// ErrBadReply is the cause of a [Failure] to decode.
var ErrBadReply = errors.New("the reply is not one that this release's script gives")

// Answer is the gist of a reply.
type Answer uint8

// No reply has the zero Answer.
const (
	Yes  Answer = iota + 1 // granted, still held, or carried out
	No                     // somebody else's, or no longer held
	Used                   // no, and for good: the sender's value is revoked
	Done                   // the job has run already
	Failed
	Late        // it did nothing, and may be sent again
	Unconfirmed // the same, once the master has been confirmed anew
	Abstained   // it did nothing, as it is in quarantine
)

// Reply is a node's answer to one request.
type Reply struct {
	Answer Answer
	// Value is the token of a grant, or a resume's count of hand-overs. After a release or
	// a revoke, more than 1 is the ticket of this locker's waiter who is next.
	// After a glance it may be [AtTheFront] or [Stalled], after a renewal [Reclaimed], and after
	// a sweep [MoreToSweep].
	Value int64
	// Sighting is set for an inspect, and with Done.
	Sighting *Sighting
	Failure  *Failure
}

// Reclaimed says that a node in quarantine has taken the holder's word, and has its key.
const Reclaimed = 2

// MoreToSweep asks for another sweep at once.
const MoreToSweep = 2

// These are a glance's ways to say: not yet, but soon.
const (
	AtTheFront = 2
	// Stalled is for a waiter further back, when the first in line has not come for a free lock.
	Stalled = 3
)

// Failure is why a node gave no answer.
type Failure struct {
	Err error
	// Incurable is set when waiting will not help.
	Incurable bool
	// Contested is set when the server that was last confirmed may no longer be the only master.
	Contested bool
}

// Sighting is what one node stores about a name.
type Sighting struct {
	Held, Done bool
	// Left and DoneLeft are negative for a key without expiry.
	Left, DoneLeft time.Duration
	// DoneAtMost is DoneLeft by the caller's time of day, if that is longer.
	DoneAtMost time.Duration
	// NoLock is set for a key that is held, but looks like an application's own.
	NoLock  bool
	Waiters int
	// Digest stands for the value. Owner is empty if it is another library's.
	Digest, Owner string
	// Census is all that is set for the ops that count permits.
	Census *Census
}

// Result is what came of a batch: either a Failure, or a reply for each request.
// Decoding into it again reuses its storage.
type Result struct {
	Failure *Failure
	Replies []Reply
	// Marker is set if a request that did not fail [Op.ReadsMarker].
	Marker *Marker
	// Resent is set if the batch was sent twice, so that a copy may still arrive.
	Resent bool

	stamp *Stamp // the last one, which seldom changes
}

// Fail makes r the result of a call that gave no replies.
func (r *Result) Fail(f *Failure) { r.Failure, r.Replies, r.Marker = f, r.Replies[:0], nil }

// Decode reads the script's reply to b.
func (r *Result) Decode(text string, b Batch) {
	r.Fail(nil)
	needsMarker := false
	for _, request := range b.Requests {
		line, rest, ok := strings.Cut(text, "\n")
		reply := decodeReply(line, request)
		if !ok || reply.Answer == 0 {
			r.Fail(&Failure{Err: ErrBadReply})
			return
		}
		needsMarker = needsMarker || reply.Answer != Failed && request.Op.ReadsMarker()
		r.Replies, text = append(r.Replies, reply), rest
	}
	if text == "" && !needsMarker {
		return
	}
	r.Marker = decodeMarker(text, b.Seen, r.stamp)
	if r.Marker == nil {
		r.Fail(&Failure{Err: ErrBadReply})
		return
	}
	r.stamp = r.Marker.Stamp
}

// decodeReply returns the zero Reply for a line that the script would not send.
func decodeReply(line string, request *Request) Reply {
	if problem, ok := strings.CutPrefix(line, "!"); ok {
		return Reply{Answer: Failed, Failure: decodeFailure(strings.Clone(problem))}
	}
	if request.Op == Inspect {
		return decodeSighting(strings.Clone(line))
	}
	if (request.Op == Count || request.Op == Survey) && !strings.HasPrefix(line, "-") {
		return decodeCensus(strings.Clone(line))
	}
	switch line {
	case "+":
		if request.Op.Acquires() {
			return Reply{Answer: Yes, Value: request.Proposal}
		}
	case "0":
		return Reply{Answer: No}
	case "-1":
		return Reply{Answer: Used}
	case "-2":
		return Reply{Answer: Late}
	case "-3":
		return Reply{Answer: Unconfirmed}
	case "-4":
		return Reply{Answer: Abstained}
	}
	if times, ok := strings.CutPrefix(line, "="); ok {
		return decodeDone(times)
	}
	if value, err := strconv.ParseInt(line, 10, 64); err == nil && value > 0 {
		return Reply{Answer: Yes, Value: value}
	}
	return Reply{}
}

// refusals start the errors that the script itself gives, and that waiting does not cure.
var refusals = []string{"NEWFORMAT", "NODELIST", "SETTINGS", "TOKENLIMIT", "NOINFO", "EVICTS", "PERMITS"}

func decodeFailure(problem string) *Failure {
	code, _, _ := strings.Cut(problem, " ")
	return &Failure{Err: errors.New(problem), Incurable: slices.Contains(refusals, code)}
}

// decodeMillis keeps the expiry of another program's key from overflowing.
func decodeMillis(text string) (d time.Duration, ok bool) {
	const century = 100 * 365 * 24 * time.Hour
	ms, err := strconv.ParseInt(text, 10, 64)
	return time.Duration(min(ms, century.Milliseconds())) * time.Millisecond, err == nil
}

func decodeDone(text string) Reply {
	byNodeText, byBothText, _ := strings.Cut(text, " ")
	byNode, nodeOK := decodeMillis(byNodeText)
	byBoth, bothOK := decodeMillis(byBothText)
	if !nodeOK || !bothOK {
		return Reply{}
	}
	return Reply{Answer: Done, Sighting: &Sighting{Done: true, DoneLeft: byNode, DoneAtMost: byBoth}}
}

func decodeSighting(line string) Reply {
	const missing = -2 * time.Millisecond // PTTL's
	text, marked := strings.CutPrefix(line, "?")
	fields := strings.SplitN(text, " ", 7)
	if !marked || len(fields) != 7 {
		return Reply{}
	}
	left, leftOK := decodeMillis(fields[0])
	doneLeft, doneOK := decodeMillis(fields[1])
	doneAtMost, atMostOK := decodeMillis(fields[2])
	waiters, badWaiters := strconv.Atoi(fields[3])
	owner, badOwner := url.PathUnescape(fields[6])
	if !leftOK || !doneOK || !atMostOK || badWaiters != nil || badOwner != nil {
		return Reply{}
	}
	s := &Sighting{Held: left != missing, Done: doneLeft != missing, Waiters: waiters}
	if s.Held {
		s.Left, s.NoLock, s.Digest, s.Owner = left, fields[4] == "0", fields[5], owner
	}
	if s.Done {
		s.DoneLeft, s.DoneAtMost = doneLeft, doneAtMost
	}
	return Reply{Answer: Yes, Sighting: s}
}

// Checked is what a node says of itself when it is examined.
type Checked struct {
	Marker *Marker
	// Unwritable is the server's reason for refusing a write, if it has one.
	Unwritable string
	// Denied has the commands that the lock needs and the user may not run.
	Denied []string
}

// DecodeCheck reads the reply to [Client.EncodeCheck]. With an error, only the marker is missing.
func DecodeCheck(text string) (Checked, error) {
	lines := strings.Split(text, "\n")
	if len(lines) != 3 {
		return Checked{}, ErrBadReply
	}
	c := Checked{Unwritable: lines[1], Denied: strings.Fields(lines[2])}
	if problem, ok := strings.CutPrefix(lines[0], "!"); ok {
		return c, errors.New(problem)
	}
	if c.Marker = decodeMarker(lines[0], nil, nil); c.Marker == nil {
		return c, ErrBadReply
	}
	return c, nil
}
