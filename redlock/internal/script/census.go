package script

import (
	"strconv"
	"strings"
	"time"
)

const (
	// MaxPermits is the most that a name can have.
	MaxPermits = 1024
	// Passing ends the owner label of a caller that has a name's gate only to get a permit. It is stored format.
	Passing = " (waiting for a permit)"
)

// Census is what one node stores of a name's permits.
type Census struct {
	// Permits is how many the name has, or 0 if the node does not know.
	Permits int
	Held    []HeldPermit
	// Left is the time until the first of them runs out. In a survey it is until the last does.
	Left time.Duration
}

// HeldPermit has a Digest only in a survey.
type HeldPermit struct {
	Number int
	Digest string
}

func decodeCensus(line string) Reply {
	text, marked := strings.CutPrefix(line, "#")
	words := strings.Split(text, " ")
	if !marked || len(words) < 2 {
		return Reply{}
	}
	permits, err := strconv.Atoi(words[0])
	left, ok := decodeMillis(words[1])
	if err != nil || !ok {
		return Reply{}
	}
	census := &Census{Permits: permits, Left: left}
	for _, word := range words[2:] {
		numberText, digest, _ := strings.Cut(word, ":")
		number, err := strconv.Atoi(numberText)
		if err != nil || number < 0 || number >= MaxPermits {
			return Reply{}
		}
		census.Held = append(census.Held, HeldPermit{number, digest})
	}
	return Reply{Answer: Yes, Sighting: &Sighting{Census: census}}
}
