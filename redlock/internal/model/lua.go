package model

import (
	"errors"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// Interpreter runs scripts on any number of servers, one call at a time.
type Interpreter struct {
	state    *lua.LState
	compiled map[*script.Script]*lua.LFunction
	target   *Redis
	args     []string
}

// NewInterpreter returns one that has compiled nothing yet, which makes it worth keeping.
func NewInterpreter() *Interpreter {
	in := &Interpreter{state: lua.NewState(), compiled: map[*script.Script]*lua.LFunction{}}
	in.state.SetGlobal("redis", in.state.SetFuncs(in.state.NewTable(), map[string]lua.LGFunction{
		"call":  func(*lua.LState) int { return in.call(false) },
		"pcall": func(*lua.LState) int { return in.call(true) },
		"sha1hex": func(l *lua.LState) int {
			l.Push(lua.LString(script.Digest(l.CheckString(1))))
			return 1
		},
	}))
	return in
}

// Eval is the EVAL command.
func (in *Interpreter) Eval(r *Redis, call *script.Call) (string, error) {
	l, fn := in.state, in.compiled[call.Script]
	if fn == nil {
		var err error
		if fn, err = l.Load(strings.NewReader(call.Script.Source), "script"); err != nil {
			return "", err
		}
		in.compiled[call.Script] = fn
	}
	in.target = r
	l.SetGlobal("KEYS", list(call.Keys))
	l.SetGlobal("ARGV", list(call.Args))
	if err := l.CallByParam(lua.P{Fn: fn, NRet: 1, Protect: true}); err != nil {
		return "", err
	}
	defer l.Pop(1)
	if failed, ok := l.Get(-1).(*lua.LTable); ok {
		return "", errors.New(failed.RawGetString("err").String())
	}
	return l.ToString(-1), nil
}

func (in *Interpreter) call(protected bool) int {
	l := in.state
	in.args = in.args[:0]
	for i := range l.GetTop() {
		// A number would be turned into text, and not in the way that Redis does it.
		l.CheckType(i+1, lua.LTString)
		in.args = append(in.args, l.ToString(i+1))
	}
	reply, err := in.target.command(in.args[0], in.args[1:])
	if err != nil {
		if reply = field("err", err.Error()); !protected {
			l.Error(reply, 0)
		}
	}
	l.Push(reply)
	return 1
}

func table(size int) *lua.LTable { return (*lua.LState)(nil).CreateTable(size, 0) }

func field(name, text string) *lua.LTable {
	t := (*lua.LState)(nil).CreateTable(0, 1)
	t.RawSetString(name, lua.LString(text))
	return t
}

func list(texts []string) *lua.LTable {
	t := table(len(texts))
	for i, text := range texts {
		t.RawSetInt(i+1, lua.LString(text))
	}
	return t
}
