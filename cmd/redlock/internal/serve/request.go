package serve

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	// maxRequest bounds the text of a request's words together. A lock's name has at most 1,024 bytes.
	maxRequest = 4096
	maxWords   = 16
)

// errProtocol is input after which nobody can tell where the next request starts.
var errProtocol = errors.New("protocol error")

// A requestReader reads requests in Redis's protocol: an array of strings, or words on a line.
type requestReader struct{ in *bufio.Reader }

func newRequestReader(r io.Reader) requestReader {
	return requestReader{bufio.NewReaderSize(r, maxRequest)}
}

// next returns the words of a request. As in Redis, an empty request has none, and gets no reply.
func (r requestReader) next() ([]string, error) {
	line, err := r.line()
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(line, "*") {
		return inlineWords(line)
	}
	count, err := length(line, "*", maxWords)
	if err != nil {
		return nil, err
	}
	words := make([]string, count)
	room := maxRequest
	for i := range words {
		if words[i], err = r.word(room); err != nil {
			return nil, err
		}
		room -= len(words[i])
	}
	return words, nil
}

// inlineWords is for a person with nc. It refuses quotes, which Redis would take off: keeping
// them would lock another name than the one that was meant.
func inlineWords(line string) ([]string, error) {
	words := strings.Fields(line)
	if len(words) > maxWords || strings.ContainsAny(line, `"'`) {
		return nil, fmt.Errorf("%w: a request on one line has no quotes, and at most %d words", errProtocol, maxWords)
	}
	return words, nil
}

func (r requestReader) line() (string, error) {
	line, err := r.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", fmt.Errorf("%w: a line of more than %d bytes", errProtocol, maxRequest)
	}
	return strings.TrimRight(string(line), "\r\n"), err
}

func (r requestReader) word(room int) (string, error) {
	header, err := r.line()
	if err != nil {
		return "", err
	}
	size, err := length(header, "$", room)
	if err != nil {
		return "", err
	}
	data := make([]byte, size+len("\r\n"))
	if _, err := io.ReadFull(r.in, data); err != nil {
		return "", err
	}
	word, ended := strings.CutSuffix(string(data), "\r\n")
	if !ended {
		return "", fmt.Errorf("%w: a string is longer than the %d bytes that it announced", errProtocol, size)
	}
	return word, nil
}

// length reads a header such as "*3" or "$5".
func length(header, sign string, limit int) (int, error) {
	digits, signed := strings.CutPrefix(header, sign)
	n, err := strconv.Atoi(digits)
	if !signed || err != nil || n < 0 {
		return 0, fmt.Errorf("%w: expected %s and a length, got %.20q", errProtocol, sign, header)
	}
	if n > limit {
		return 0, fmt.Errorf("%w: a request has at most %d words and %d bytes", errProtocol, maxWords, maxRequest)
	}
	return n, nil
}
