package serve

import (
	"context"
	"strings"
)

// A command takes the words after its name.
type command struct {
	usage       string
	least, most int // of those words
	run         func(s *session, ctx context.Context, args []string) reply
}

var commands = map[string]command{
	"LOCK":   {"LOCK name [TTL ms] [WAIT ms] [PERMITS n]", 1, 7, (*session).lock},
	"VALID":  {"VALID name", 1, 1, (*session).valid},
	"UNLOCK": {"UNLOCK name", 1, 1, (*session).unlock},
	"ONCE":   {"ONCE name keep_ms [TTL ms] [WAIT ms]", 2, 6, (*session).once},
	"DONE":   {"DONE name", 1, 1, (*session).done},

	// What stock clients send when they connect, check a connection or leave.
	"PING":    {"PING [text]", 0, 1, (*session).ping},
	"ECHO":    {"ECHO text", 1, 1, (*session).ping},
	"HELLO":   {"HELLO [2|3] [SETNAME name]", 0, maxWords, (*session).hello},
	"CLIENT":  {"CLIENT SETNAME|SETINFO ...", 1, maxWords, (*session).client},
	"SELECT":  {"SELECT 0", 1, 1, (*session).selectDatabase},
	"COMMAND": {"COMMAND ...", 0, maxWords, (*session).describeCommands},
	"RESET":   {"RESET", 0, 0, (*session).reset},
	"QUIT":    {"QUIT", 0, 0, (*session).leave},
}

func (s *session) execute(ctx context.Context, words []string) reply {
	c, known := commands[strings.ToUpper(words[0])]
	args := words[1:]
	switch {
	case !known:
		return failure("ERR", "unknown command %.32q; redlock serve has LOCK, VALID, UNLOCK, ONCE and DONE", words[0])
	case len(args) < c.least || len(args) > c.most:
		return failure("ERR", "wrong number of arguments; use %s", c.usage)
	default:
		return c.run(s, ctx, args)
	}
}

func (s *session) ping(_ context.Context, args []string) reply {
	if len(args) == 0 {
		return status("PONG")
	}
	return text(args[0])
}

func (s *session) hello(_ context.Context, args []string) reply {
	if len(args) > 1 && strings.EqualFold(args[1], "AUTH") {
		return failure("ERR", "redlock serve takes no password; the socket's mode says who may connect")
	}
	if len(args) > 0 {
		chosen, known := map[string]protocol{"2": resp2, "3": resp3}[args[0]]
		if !known {
			return failure("NOPROTO", "unsupported protocol version")
		}
		s.protocol = chosen
	}
	return s.protocol.fields(
		field{"server", text("redlock")},
		field{"version", text("7.0.0")}, // of the Redis whose protocol this is; some clients parse it
		field{"proto", integer(int64(s.protocol))},
		field{"mode", text("standalone")},
		field{"role", text("master")},
		field{"modules", emptyArray},
	)
}

func (s *session) client(_ context.Context, args []string) reply {
	switch strings.ToUpper(args[0]) {
	case "SETNAME", "SETINFO":
		return replyOK
	default:
		return failure("ERR", "unknown subcommand %.32q", args[0])
	}
}

// selectDatabase refuses the others, lest a client believe that its names are apart from those in 0.
func (s *session) selectDatabase(_ context.Context, args []string) reply {
	if args[0] != "0" {
		return failure("ERR", "redlock serve has only database 0")
	}
	return replyOK
}

func (s *session) describeCommands(context.Context, []string) reply { return emptyArray }

func (s *session) reset(context.Context, []string) reply {
	s.releaseAll()
	s.protocol = resp2
	return status("RESET")
}

func (s *session) leave(context.Context, []string) reply {
	s.releaseAll()
	s.quit = true
	return replyOK
}
