package serve

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func encode(words ...string) string {
	request := fmt.Sprintf("*%d\r\n", len(words))
	for _, word := range words {
		request += string(text(word))
	}
	return request
}

var wellFormed = map[string][]string{
	encode("LOCK", "a b\r\n\x00\xff", ""):   {"LOCK", "a b\r\n\x00\xff", ""},
	encode(strings.Repeat("x", maxRequest)): {strings.Repeat("x", maxRequest)},
	"lock  job\tTTL 5\r\n":                  {"lock", "job", "TTL", "5"},
	"PING\n":                                {"PING"},
	"\r\n":                                  {},
	"*0\r\n":                                {},
}

var malformed = []string{
	"*-1\r\n", "*x\r\n", "*17\r\n", "*99999999999999999999\r\n",
	"*1\r\n:1\r\n", "*1\r\n3\r\nabc\r\n", "*1\r\n$-1\r\n", "*1\r\n$9223372036854775807\r\n", "*1\r\n$1\r\nabc\r\n",
	encode("x", strings.Repeat("x", maxRequest)),
	strings.Repeat("x", maxRequest+1),
	strings.Repeat("x ", maxWords+1) + "\n",
	"LOCK \"job\"\n",
}

func TestRequestsAreReadHoweverTheyArrive(t *testing.T) {
	for input, want := range wellFormed {
		reader := newRequestReader(iotest.OneByteReader(strings.NewReader(input + input)))
		for range 2 {
			words, err := reader.next()
			require.NoError(t, err, "%.40q", input)
			assert.Equal(t, want, words)
		}
		_, err := reader.next()
		assert.ErrorIs(t, err, io.EOF)
	}
}

func TestARequestThatIsCutShortIsNone(t *testing.T) {
	for _, whole := range []string{encode("UNLOCK", "job:42"), "UNLOCK job:42\r\n"} {
		for end := range len(whole) {
			_, err := newRequestReader(strings.NewReader(whole[:end])).next()
			assert.Error(t, err, "%q", whole[:end])
		}
	}
}

func TestMalformedRequests(t *testing.T) {
	for _, input := range malformed {
		_, err := newRequestReader(strings.NewReader(input)).next()
		assert.ErrorIs(t, err, errProtocol, "%.40q", input)
	}
}

// Whatever is accepted is within the limits, and means the same when it is sent again.
func FuzzRequests(f *testing.F) {
	for input := range wellFormed {
		f.Add([]byte(input))
	}
	for _, input := range malformed {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		reader := newRequestReader(bytes.NewReader(input))
		for {
			words, err := reader.next()
			if err != nil {
				require.Equal(t, 1, strings.Count(string(failure("ERR", "%v", err)), "\n"))
				return
			}
			require.LessOrEqual(t, len(words), maxWords)
			require.LessOrEqual(t, len(strings.Join(words, "")), maxRequest)
			again, err := newRequestReader(strings.NewReader(encode(words...))).next()
			require.NoError(t, err)
			require.Equal(t, words, again)
			if opts, err := lockOptions(words, "TTL", "WAIT", "PERMITS"); err == nil {
				require.Len(t, opts, 1+len(words)/2)
			}
		}
	})
}
