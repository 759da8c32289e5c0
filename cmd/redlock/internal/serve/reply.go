package serve

import (
	"fmt"
	"strconv"
	"strings"
)

// A reply is an answer in Redis's protocol, ready to be written.
type reply string

const (
	replyOK    reply = "+OK\r\n"
	emptyArray reply = "*0\r\n"
)

func status(word string) reply { return reply("+" + word + "\r\n") }

func integer(n int64) reply { return reply(":" + strconv.FormatInt(n, 10) + "\r\n") }

func text(s string) reply { return reply("$" + strconv.Itoa(len(s)) + "\r\n" + s + "\r\n") }

// lineBreaks would end an error early, and make the rest of it pass for the next reply.
var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// failure is an error reply. Clients tell errors apart by the code, which is the first word.
func failure(code, format string, args ...any) reply {
	return reply("-" + code + " " + lineBreaks.Replace(fmt.Sprintf(format, args...)) + "\r\n")
}

// A protocol is the version of Redis's protocol that a client has chosen with HELLO.
type protocol int

const (
	resp2 protocol = 2
	resp3 protocol = 3
)

func (p protocol) null() reply {
	if p == resp3 {
		return "_\r\n"
	}
	return "$-1\r\n"
}

type field struct {
	name  string
	value reply
}

// fields is a map, which the older protocol sends as an array of names and values.
func (p protocol) fields(fields ...field) reply {
	r := reply(fmt.Sprintf("*%d\r\n", 2*len(fields)))
	if p == resp3 {
		r = reply(fmt.Sprintf("%%%d\r\n", len(fields)))
	}
	for _, f := range fields {
		r += text(f.name) + f.value
	}
	return r
}
