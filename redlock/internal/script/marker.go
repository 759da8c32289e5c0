package script

import (
	"strconv"
	"strings"
	"time"
)

// Cause is why a node was stamped, and so went into quarantine.
type Cause string

// These are stored format.
const (
	// Blank is a node without a marker: new, flushed or restarted empty.
	Blank Cause = "blank"
	// Wiped is a blank node on which some client knew an earlier marker.
	Wiped Cause = "wiped"
	// Stale is a node whose marker was another process's.
	Stale Cause = "stale"
)

// Stamp is the part of a marker that stays the same from call to call.
type Stamp struct {
	text  string // as the script sent it
	ID    string
	Cause Cause
	// Run and ReplID are the server's run_id and master_replid, or empty if scripts are denied INFO.
	Run, ReplID string
	Roster      string
	Size        int
	Admitted    bool

	// Unsaved is set if the node has yet to be stamped. The ID is then good for this reply only.
	Unsaved bool
	// New is set while the node may become part of a new fleet.
	New bool
	// KeptAll is set on a blank node that has run for longer than a quarantine, and lost no data.
	KeptAll bool
	// Replicated is set if the server has or had a replica or a master.
	Replicated bool
	// SettingsNoted is set if the node now remembers this client's settings, and OtherSlots
	// if it is in use by clients that vote with other hash slots.
	SettingsNoted, OtherSlots bool
}

// Marker is a node's state during one call.
type Marker struct {
	*Stamp
	// Clock is the node's time in microseconds.
	Clock int64
	// Quarantine is the time until the node votes.
	Quarantine time.Duration
}

// decodeMarker reads the node's clock in seconds and microseconds, the quarantine in
// milliseconds, and the stamp. A line that ends after the clock says that the stamp is still
// the one that the batch named as seen. It reuses last if that has not changed, and returns
// nil for a bad line.
func decodeMarker(line string, seen, last *Stamp) *Marker {
	secondsText, rest, _ := strings.Cut(line, " ")
	microsText, rest, whole := strings.Cut(rest, " ")
	seconds, badSeconds := strconv.ParseInt(secondsText, 10, 64)
	micros, badMicros := strconv.ParseInt(microsText, 10, 64)
	m := &Marker{Stamp: seen, Clock: seconds*1e6 + micros}
	if whole {
		leftText, text, _ := strings.Cut(rest, " ")
		left, ok := decodeMillis(leftText)
		if !ok || left < 0 {
			return nil
		}
		m.Stamp, m.Quarantine = last, left
		if last == nil || last.text != text {
			m.Stamp = decodeStamp(strings.Clone(text)) // it outlives the reply that it is part of
		}
	}
	if badSeconds != nil || badMicros != nil || m.Stamp == nil {
		return nil
	}
	return m
}

func decodeStamp(text string) *Stamp {
	parts := strings.Split(text, " ")
	if len(parts) != 8 {
		return nil
	}
	size, err := strconv.Atoi(parts[6])
	if err != nil {
		return nil
	}
	flag := func(letter string) bool { return strings.Contains(parts[0], letter) }
	return &Stamp{
		text: text, ID: parts[1], Cause: Cause(parts[2]), Run: parts[3], ReplID: parts[4],
		Roster: parts[5], Size: size, Admitted: parts[7] == "1",
		Unsaved: flag("u"), New: flag("n"), KeptAll: flag("k"), Replicated: flag("r"), SettingsNoted: flag("s"), OtherSlots: flag("o"),
	}
}
