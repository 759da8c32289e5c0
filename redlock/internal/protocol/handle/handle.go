// Package handle is the text form of a lease in transit. It is stored format.
package handle

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Handle is a lease in transit. Its text is a prefix and, in unpadded URL-safe base64:
//
//	redlock2.  token (8 bytes), TTL in ms (4), number of deadlines (1), each: stamp (4), time (8),
//	           length of the name (2), name, value, CRC-32 of all that (4)
//	redlock1.  the same, with one expiry (8) for all nodes in place of the deadlines
//
// Numbers are big-endian. The checksum catches damage, not forgery: whoever can reach the
// nodes can take the lock anyway.
type Handle struct {
	Token       int64
	TTL         time.Duration
	Name, Value string
	Deadlines   []Deadline
	// Expiry is that of a handle of the first kind, which is read but no longer written.
	Expiry int64
}

// Deadline is the end of a handle on one node.
type Deadline struct {
	// Stamp is the CRC-32 of the marker's id. The receiver may list the nodes in another order.
	Stamp uint32
	// At is in microseconds on the node's clock.
	At int64
}

// StampSum is how a handle names a marker.
func StampSum(s *script.Stamp) uint32 { return crc32.ChecksumIEEE([]byte(s.ID)) }

const (
	handlePrefix      = "redlock2."
	firstHandlePrefix = "redlock1."
	maxHandle         = 2048
	// MaxDeadlines is a quorum of the largest fleet.
	MaxDeadlines = script.MaxNodes/2 + 1
	deadlineSize = 4 + 8
)

var handleEncoding = base64.RawURLEncoding.Strict()

// TimeLeft is how long the handle had to live when a node's marker was read.
func (h Handle) TimeLeft(m *script.Marker) (left time.Duration, known bool) {
	at, known := h.Expiry, h.Deadlines == nil
	for _, d := range h.Deadlines {
		if d.Stamp == StampSum(m.Stamp) {
			at, known = d.At, true
		}
	}
	// The bounds keep the product from overflowing.
	return time.Duration(min(max(at-m.Clock, 0), int64(1000*time.Hour/time.Microsecond))) * time.Microsecond, known
}

func (h Handle) String() string {
	data := binary.BigEndian.AppendUint64(nil, uint64(h.Token))
	data = binary.BigEndian.AppendUint32(data, uint32((h.TTL+time.Millisecond-1)/time.Millisecond))
	data = append(data, byte(len(h.Deadlines)))
	for _, d := range h.Deadlines {
		data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(data, d.Stamp), uint64(d.At))
	}
	data = binary.BigEndian.AppendUint16(data, uint16(len(h.Name)))
	data = append(append(data, h.Name...), h.Value...)
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return handlePrefix + handleEncoding.EncodeToString(data)
}

// ErrField is the error for a handle that is whole, but that no release would write.
var ErrField = errors.New("a field is out of range")

// Parse checks the form of a handle. The limits of names and TTLs are the caller's.
func Parse(text string) (Handle, error) {
	if len(text) > maxHandle {
		return Handle{}, fmt.Errorf("%d bytes; the limit is %d", len(text), maxHandle)
	}
	firstKind := strings.HasPrefix(text, firstHandlePrefix)
	if !firstKind && !strings.HasPrefix(text, handlePrefix) {
		return Handle{}, fmt.Errorf("it does not start with %q or %q", handlePrefix, firstHandlePrefix)
	}
	const head = 8 + 4
	data, err := handleEncoding.DecodeString(text[len(handlePrefix):])
	end := len(data) - crc32.Size
	if err != nil || end <= head || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return Handle{}, errors.New("it is cut short or damaged")
	}
	h := Handle{Token: int64(binary.BigEndian.Uint64(data)), TTL: time.Duration(binary.BigEndian.Uint32(data[8:])) * time.Millisecond}
	times, size := data[head:end], 8
	if !firstKind {
		times, size = times[1:], int(times[0])*deadlineSize
	}
	if size == 0 || len(times) < size+2 {
		return Handle{}, ErrField
	}
	if firstKind {
		h.Expiry = int64(binary.BigEndian.Uint64(times))
	}
	for d := times[:size]; len(d) >= deadlineSize; d = d[deadlineSize:] {
		h.Deadlines = append(h.Deadlines, Deadline{binary.BigEndian.Uint32(d), int64(binary.BigEndian.Uint64(d[4:]))})
	}
	rest := string(times[size+2:])
	split := min(int(binary.BigEndian.Uint16(times[size:])), len(rest))
	if h.Name, h.Value = rest[:split], rest[split:]; h.Token <= 0 || h.Token >= script.MaxToken || h.Expiry < 0 || len(h.Value) <= script.ValueDigits {
		return Handle{}, ErrField
	}
	return h, nil
}

// Owner is the sender's label.
func (h Handle) Owner() string { return h.Value[script.ValueDigits+1:] }
