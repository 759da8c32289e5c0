package script

import (
	"errors"
	"net/url"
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
//	number   yes; see [Reply.Value]
//	=ms      the job is done, and its record has that long left
//	?fields  a [Sighting]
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
	Late // it did nothing, and may be sent again
)

// Reply is a node's answer to one request.
type Reply struct {
	Answer Answer
	// Value is the token of a grant, or the milliseconds left on a record. After a release or
	// a revoke, more than 1 is the ticket of this locker's waiter who is next.
	// After a glance it may be [AtTheFront] or [Stalled].
	Value    int64
	Sighting *Sighting
	Failure  *Failure
}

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
	Waiters        int
	// Digest stands for the value. Owner is empty if it is another library's.
	Digest, Owner string
}

// Stamp is the part of a marker that stays the same from call to call.
type Stamp struct {
	text string // as the script sent it
	ID   string
	// Since is when the node was stamped, in microseconds on its clock.
	Since int64
	// Blank means that no marker was found. Otherwise it was stale: another process's.
	Blank bool
	// Run is the server's run_id, or empty if this client is denied INFO.
	Run      string
	Roster   string
	Size     int
	Admitted bool
}

// Marker is a node's state during one call.
type Marker struct {
	*Stamp
	// Clock is the node's time in microseconds.
	Clock int64
}

// Age is the time since the node was stamped.
func (m *Marker) Age() time.Duration { return time.Duration(m.Clock-m.Since) * time.Microsecond }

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

// Decode reads the script's reply to batch.
func (r *Result) Decode(text string, batch []*Request) {
	r.Fail(nil)
	needsMarker := false
	for _, request := range batch {
		line, rest, ok := strings.Cut(text, "\n")
		reply := decodeReply(line)
		if !ok || reply.Answer == 0 || reply.Answer != Failed && (request.Op == Inspect) != (reply.Sighting != nil) {
			r.Fail(&Failure{Err: ErrBadReply})
			return
		}
		needsMarker = needsMarker || reply.Answer != Failed && request.Op.ReadsMarker()
		r.Replies, text = append(r.Replies, reply), rest
	}
	if text == "" && !needsMarker {
		return
	}
	if r.Marker = decodeMarker(text, r.stamp); r.Marker == nil {
		r.Fail(&Failure{Err: ErrBadReply})
		return
	}
	r.stamp = r.Marker.Stamp
}

// decodeReply returns the zero Reply for a line that the script would not send.
func decodeReply(line string) Reply {
	if line == "1" {
		return Reply{Answer: Yes, Value: 1}
	}
	if problem, ok := strings.CutPrefix(line, "!"); ok {
		return Reply{Answer: Failed, Failure: &Failure{Err: errors.New(strings.Clone(problem))}}
	}
	if fields, ok := strings.CutPrefix(line, "?"); ok {
		return decodeSighting(strings.Clone(fields))
	}
	number, done := strings.CutPrefix(line, "=")
	switch value, err := strconv.ParseInt(number, 10, 64); {
	case err != nil:
	case done:
		return Reply{Answer: Done, Value: value}
	case value > 0:
		return Reply{Answer: Yes, Value: value}
	case value == 0:
		return Reply{Answer: No}
	case value == -1:
		return Reply{Answer: Used}
	case value == -2:
		return Reply{Answer: Late}
	}
	return Reply{}
}

func decodeSighting(text string) Reply {
	const missing = -2 // PTTL's
	fields := strings.SplitN(text, " ", 5)
	if len(fields) != 5 {
		return Reply{}
	}
	left, badLeft := strconv.ParseInt(fields[0], 10, 64)
	doneLeft, badDone := strconv.ParseInt(fields[1], 10, 64)
	waiters, badWaiters := strconv.Atoi(fields[2])
	owner, badOwner := url.PathUnescape(fields[4])
	if errors.Join(badLeft, badDone, badWaiters, badOwner) != nil {
		return Reply{}
	}
	s := &Sighting{Held: left != missing, Done: doneLeft != missing, Waiters: waiters}
	if s.Held {
		s.Left, s.Digest, s.Owner = time.Duration(left)*time.Millisecond, fields[3], owner
	}
	if s.Done {
		s.DoneLeft = time.Duration(doneLeft) * time.Millisecond
	}
	return Reply{Answer: Yes, Sighting: s}
}

// decodeMarker reads the node's clock in seconds and microseconds, and then its stamp.
// It reuses last if that has not changed, and returns nil for a bad line.
func decodeMarker(line string, last *Stamp) *Marker {
	secondsText, rest, _ := strings.Cut(line, " ")
	microsText, text, _ := strings.Cut(rest, " ")
	seconds, badSeconds := strconv.ParseInt(secondsText, 10, 64)
	micros, badMicros := strconv.ParseInt(microsText, 10, 64)
	if last == nil || last.text != text {
		last = decodeStamp(strings.Clone(text)) // it outlives the reply that it is part of
	}
	if badSeconds != nil || badMicros != nil || last == nil {
		return nil
	}
	return &Marker{Stamp: last, Clock: seconds*1e6 + micros}
}

func decodeStamp(text string) *Stamp {
	parts := strings.Split(text, " ")
	if len(parts) != 7 {
		return nil
	}
	since, badSince := strconv.ParseInt(parts[0], 10, 64)
	size, badSize := strconv.Atoi(parts[5])
	if badSince != nil || badSize != nil {
		return nil
	}
	return &Stamp{
		text: text, Since: since, ID: parts[1], Blank: parts[2] == "blank", Run: parts[3],
		Roster: parts[4], Size: size, Admitted: parts[6] == "1",
	}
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
	if c.Marker = decodeMarker(lines[0], nil); c.Marker == nil {
		return c, ErrBadReply
	}
	return c, nil
}
