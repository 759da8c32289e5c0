// This program connects lock.go to `redlock-demo learn`. No level needs a change in this file.
// 这个文件把 lock.go 接到 `redlock-demo learn` 上，哪一关都不用改它。
package main

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

const nodeTimeout = 5 * time.Second

var programStart = time.Now()

// NowMs reads a clock that never jumps.
func NowMs() int { return int(time.Since(programStart).Milliseconds()) }

// RandomValue returns a string that nobody else will draw.
func RandomValue() string { return rand.Text() }

// Node is one Redis server.
type Node struct {
	address string
	conn    net.Conn
	replies *bufio.Reader
}

// Call sends a command of strings and numbers. A reply that is a list comes as lines.
func (n *Node) Call(command ...any) string {
	if n.conn == nil {
		conn, err := net.DialTimeout("tcp", n.address, nodeTimeout)
		if err != nil {
			return ""
		}
		n.conn, n.replies = conn, bufio.NewReader(conn)
	}
	request := fmt.Sprintf("*%d\r\n", len(command))
	for _, arg := range command {
		word := fmt.Sprint(arg)
		request += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	// If either of these fails, so does the read.
	_ = n.conn.SetDeadline(time.Now().Add(nodeTimeout))
	_, _ = io.WriteString(n.conn, request)
	reply, err := n.read(command)
	if err != nil {
		n.conn.Close()
		n.conn = nil
		return ""
	}
	return reply
}

func (n *Node) read(command []any) (string, error) {
	line, err := n.replies.ReadString('\n')
	if err != nil {
		return "", err
	}
	kind, rest := line[0], strings.TrimSpace(line[1:])
	switch kind {
	case '-':
		log.Printf("Redis 拒绝了命令 %v，原因见下一行。", command)
		log.Fatalf("Redis refused %v: %s", command, rest)
	case '+', ':':
		return rest, nil
	}
	length, err := strconv.Atoi(rest)
	if err != nil || length < 0 {
		return "", err
	}
	if kind == '$' {
		bulk := make([]byte, length+len("\r\n"))
		_, err := io.ReadFull(n.replies, bulk)
		return string(bulk[:length]), err
	}
	items := make([]string, length)
	for i := range items {
		if items[i], err = n.read(command); err != nil {
			return "", err
		}
	}
	return strings.Join(items, "\n"), nil
}

type courseRequest struct {
	ID       int
	Op, Name string
	Addrs    []string
	TTLMs    int `json:"ttl_ms"`
	Renew    bool
}

type courseMessage struct {
	ID      int    `json:"id,omitempty"`
	OK      bool   `json:"ok,omitempty"`
	Held    bool   `json:"held,omitempty"`
	Event   string `json:"event,omitempty"`
	ValidMs int    `json:"valid_ms,omitempty"`
	Token   int    `json:"token,omitempty"`
}

var toCourse = json.NewEncoder(os.Stdout)

func tellCourse(m courseMessage) {
	if err := toCourse.Encode(m); err != nil {
		log.Fatal(err)
	}
}

func readRequests(requests chan<- courseRequest) {
	defer close(requests)
	for input := json.NewDecoder(os.Stdin); ; {
		var r courseRequest
		if input.Decode(&r) != nil {
			return
		}
		requests <- r
	}
}

// watchdog renews until the next request comes, and returns that.
func watchdog(lock *Lock, requests <-chan courseRequest) courseRequest {
	for {
		select {
		case r := <-requests:
			return r
		case <-time.After(time.Duration(lock.TTLMs) * time.Millisecond / 3):
		}
		validMs := lock.Renew()
		if validMs <= 0 {
			tellCourse(courseMessage{Event: "lost"})
			return <-requests
		}
		tellCourse(courseMessage{Event: "renewed", ValidMs: validMs})
	}
}

func main() {
	log.SetFlags(0)
	os.Stdout = os.Stderr // the course reads stdout, so the lock's own printing goes to stderr
	requests := make(chan courseRequest)
	go readRequests(requests)

	settings := <-requests
	var nodes []*Node
	for _, address := range settings.Addrs {
		nodes = append(nodes, &Node{address: address})
	}
	tellCourse(courseMessage{ID: settings.ID, OK: true})

	for acquire := range requests {
		lock := &Lock{Nodes: nodes, Key: acquire.Name, TTLMs: settings.TTLMs}
		validMs := lock.Acquire()
		if validMs <= 0 {
			tellCourse(courseMessage{ID: acquire.ID, Held: true})
			continue
		}
		tellCourse(courseMessage{ID: acquire.ID, OK: true, ValidMs: validMs, Token: lock.Token})
		var release courseRequest
		if settings.Renew {
			release = watchdog(lock, requests)
		} else {
			release = <-requests
		}
		if release.Op != "release" { // the input has ended
			return
		}
		lock.Release()
		tellCourse(courseMessage{ID: release.ID, OK: true})
	}
}
